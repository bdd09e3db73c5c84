/* Who the guest's user is, and the passwd and group files that say so. */
#pragma once

#include "base/types.h"

struct account {
	uid_t uid;
	gid_t gid;
	const char *name;
	const char *home;	 /* absolute */
	const char *listed_home; /* the caller's in /etc/passwd, where $HOME may say otherwise */
};

/* Whoever started the launcher, as the host's /etc/passwd and variables describe them. */
struct account account_of_caller(void);

/* The account for UID[:GID], in which a system user's or group's name may stand for its number. */
bool account_parse(const char *text, const struct account *caller, struct account *out);

/* Whether a host directory is the caller's home, or holds it. */
bool account_home_is_within(const struct account *caller, const char *directory);

char *account_passwd(const struct account *user);
char *account_group(const struct account *user);
