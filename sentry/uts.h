/* UTS namespaces: the host name and the domain name that uname reports. */
#pragma once

#include "base/cred.h"

/* The version of Linux whose behaviour this kernel follows. */
#define LINUX_MINOR 12
#define LINUX_RELEASE "6.12.0-sentry"
#define LINUX_BUILD "#1 SMP Sentry " SENTRY_VERSION

struct uts_ns {
	int refs;
	uint64_t id;
	struct user_ns *owner;
	char hostname[UTS_NAME_MAX + 1], domainname[UTS_NAME_MAX + 1];
};

struct uts_ns *uts_ns_new(struct user_ns *owner, const char *hostname, const char *domainname);
struct uts_ns *uts_ns_get(struct uts_ns *ns);
void uts_ns_put(struct uts_ns *ns);

/* Sets either name from `size` bytes, of which it takes at most UTS_NAME_MAX. */
void uts_name_set(char name[UTS_NAME_MAX + 1], const char *text, size_t size);
