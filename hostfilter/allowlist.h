/* The host syscalls that the sentry, the launcher and their helpers may make. Any other kills the process, or
 * in git and the guard helper that starts it fails with ENOSYS, since each version of git tries others. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/inotify.h>

/* What a configuration may need beyond the least. */
enum host_feature {
	FOR_WRITES = 1, /* a writable grant */
	FOR_NETWORK = 2,
	FOR_PTRACE = 4,	       /* the ptrace platform */
	FOR_ENGINE = 8,	       /* a container engine's trees, which keep owners and set-id bits */
	FOR_HOST_SOCKETS = 16, /* Unix sockets that --host-socket names */
	FOR_OWNERS = 32,       /* such trees, or a writable root tree that root has granted */
	FOR_SNAPSHOTS = 64,    /* --snapshot or --restore */
	HOST_FEATURES_ALL = 127,
};

/* What the launcher watches granted files for: changes, and not who reads what. */
#define WATCHED_EVENTS (IN_ALL_EVENTS & ~(IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE))

enum host_role {
	ROLE_SENTRY,
	ROLE_LAUNCHER,
	ROLE_RESOLVER,
	ROLE_GUARD,
	ROLE_GIT,
	ROLE_LINK_MONITOR,
	ROLE_CLEANER,
	ROLE_BOX,
	ROLE_HTTP,
	ROLE_COUNT
};
enum { HOST_CHECKS_MAX = 3 };

/* (argument & mask) == value, for the lower half of the argument. A mask of 0 ends a list. */
struct host_check {
	uint32_t argument, mask, value;
};

/* One way in which a call may be made: with these features on, and passing every check. */
struct host_form {
	const char *text; /* NULL ends a list */
	unsigned features;
	struct host_check checks[HOST_CHECKS_MAX];
};

struct host_call {
	const char *name; /* NULL ends a list */
	int number;
	unsigned features;
	const char *reason;
	const struct host_form *forms;
};

extern const struct host_call *const host_allowlists[ROLE_COUNT];

static inline bool host_features_cover(unsigned enabled, unsigned needed)
{
	return !(needed & ~enabled);
}

/* Puts every thread of this process under its list, for good. Returns 0 or a negative errno. */
int allowlist_enforce(enum host_role role, unsigned features);

/* Makes the host call that libc would make on its first large sort, which no allowlist has. */
void settle_qsort(void);
