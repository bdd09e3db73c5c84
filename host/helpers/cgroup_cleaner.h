/* A process that outlives a killed launcher just long enough to remove what the host would not: cgroups,
 * and a sandbox that was stopped for its share of the CPU. It hears nothing from the sentry. */
#pragma once

#include "host/cgroup/cgroup.h"

/* Zeroed, there is none. */
struct cgroup_cleaner {
	pid_t pid;
	int socket;
};

struct cgroup_cleaner cgroup_cleaner_start(const struct cgroup groups[CONTROLLER_COUNT]);

/* Names the process group to kill if the launcher dies. */
void cgroup_cleaner_watch(const struct cgroup_cleaner *cleaner, pid_t group);

/* Once the sandbox is gone: has it clean up, and waits for that. */
void cgroup_cleaner_finish(struct cgroup_cleaner *cleaner);
