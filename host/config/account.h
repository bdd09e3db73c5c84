/* Who the guest's user is, and the passwd and group files that say so. */
#pragma once

#include "host/config/layout.h"

struct account {
	uid_t uid;
	gid_t gid;
	const char *name;
	const char *home;	 /* absolute */
	const char *listed_home; /* the caller's in /etc/passwd, where $HOME may say otherwise */
	gid_t *groups;		 /* supplementary ones */
	size_t group_count;
};

/* Whoever started the launcher, as the host's /etc/passwd and variables describe them. */
struct account account_of_caller(void);

/* The account for USER[:GROUP], each a number or a name. Names are those of `tree`, a layout that holds a
 * root tree or is NULL, and then the generated ones. */
bool account_parse(const char *text, const struct account *caller, const struct layout *tree,
		   struct account *out);

/* Whether a host directory is the caller's home, or holds it. */
bool account_home_is_within(const struct account *caller, const char *directory);

char *account_passwd(const struct account *user);
char *account_group(const struct account *user);
