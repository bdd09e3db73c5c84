/* The host's cgroups, in version 1 or 2, for both commands. The cgroups of sentry-run lie within
 * those of its caller; container.h chooses where a container's lies. */
#pragma once

#include "common/types.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

struct json_t;

/* A cgroup's directory in one hierarchy. */
struct cgroup_directory {
	const char *controllers; /* such as "cpu,cpuacct"; empty in version 2 */
	const char *base;	 /* an ancestor of `path` that need not be made */
	const char *path;
};

/* Zeroed, there is none. */
struct cgroup {
	bool unified; /* version 2, which has a single hierarchy */
	struct cgroup_directory *directories;
	size_t count;
	struct json_t *scope; /* the systemd scope around it, or NULL: see systemd.h */
};

#define cgroup_for_each(directory, cgroup)                                     \
	for (const struct cgroup_directory *directory = (cgroup)->directories; \
	     directory < (cgroup)->directories + (cgroup)->count; directory++)

/* The cgroup that this process was in at the first call, in every hierarchy of either version. Its paths are
 * those of /proc/self/cgroup, so each starts at its `base`, the hierarchy's mount. */
const struct cgroup *cgroup_memberships(void);

/* Whether a list of controllers has the one that `name` is, or is a file of. */
bool cgroup_list_has(const char *controllers, const char *name);

/* Each returns false, with errno set, if it cannot. Pid 0 is the caller, which must have one thread. */
bool cgroup_write(const char *directory, const char *file, const char *text);
bool cgroup_make(const struct cgroup_directory *directory);
bool cgroup_join(const struct cgroup_directory *directory, pid_t pid);

/* Sets limits, which have the form of an OCI configuration's linux.resources. */
int cgroup_limit(const struct cgroup *cgroup, const struct json_t *resources);

/* If the limits have only one of a CPU quota and its period, adds the cgroup's present value of the other. */
void cgroup_complete_bandwidth(const struct cgroup *cgroup, struct json_t *resources);

/* Whether the host's freezer holds it, or one above it. Thawing fails in the second case. */
bool cgroup_is_frozen(const struct cgroup *cgroup);
int cgroup_thaw(const struct cgroup *cgroup);

/* Each is 0 where the host does not say, or there is no limit. */
struct cgroup_figures {
	int64_t cpu_ns, memory_bytes, memory_peak_bytes, memory_limit_bytes, oom_kills;
};

struct cgroup_figures cgroup_figures(const struct cgroup *cgroup);
int64_t cgroup_oom_kills(const struct cgroup *cgroup);

/* Waits a while for its processes to be gone. `cgroup` may be NULL. */
int cgroup_remove(const struct cgroup *cgroup);

/* For sentry-run, which has a cgroup for each of these that it sets a limit with: see caller.c. */
enum controller { CONTROLLER_MEMORY, CONTROLLER_CPU, CONTROLLER_COUNT };

/* The least limit on this process's own cgroup and those above it; UINT64_MAX for none. */
uint64_t cgroup_own_memory_limit(void);
uint64_t cgroup_own_cpu_quota(void); /* in microseconds of each CPU_PERIOD_US */

/* A cgroup with one directory, or with none if the caller may not make one. This makes nothing. */
struct cgroup cgroup_find_place(enum controller controller, const char *name);

/* Makes it, with a limit in bytes or in microseconds of each CPU_PERIOD_US. Returns whether the limit holds,
 * and records no error. */
bool cgroup_try_limit(const struct cgroup *cgroup, enum controller controller, uint64_t limit);
