/* A cgroup of the sandbox's own, in either version, where the caller is allowed to make one. */
#pragma once

#include "common/types.h"

enum controller { CONTROLLER_MEMORY, CONTROLLER_CPU, CONTROLLER_COUNT };

/* Zeroed, there is none. In version 2 both controllers have the same directory. */
struct cgroup {
	char *directory;
	bool unified;
};

/* The least limit on this process's own cgroup and those above it; UINT64_MAX for none. */
uint64_t cgroup_own_memory_limit(void);
uint64_t cgroup_own_cpu_quota(void); /* in microseconds of each CPU_PERIOD_US */

/* Chooses a place for one, within every limit that holds for this process. It makes nothing. */
struct cgroup cgroup_find_place(enum controller controller, const char *name);

/* Makes it, with a limit in bytes or in microseconds of each CPU_PERIOD_US. Returns whether it holds. */
bool cgroup_make(const struct cgroup *group, enum controller controller, uint64_t limit);

/* Moves the calling process, which has one thread. */
bool cgroup_join(const struct cgroup *group);

/* Whether the host has killed a process for the sake of its limit. */
bool cgroup_has_killed(const struct cgroup *group);

/* Waits a moment for its processes to be gone. */
void cgroup_remove(const struct cgroup *group);
