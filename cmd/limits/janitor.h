/* A process that outlives a killed launcher just long enough to remove what the host would not: cgroups,
 * and a sandbox that was stopped for its share of the CPU. It hears nothing from the sentry. */
#pragma once

#include "cmd/limits/cgroup.h"

/* Zeroed, there is none. */
struct janitor {
	pid_t pid;
	int socket;
};

struct janitor janitor_start(const struct cgroup groups[CONTROLLER_COUNT]);

/* Names the process group to kill if the launcher dies. */
void janitor_watch(const struct janitor *janitor, pid_t group);

/* Once the sandbox is gone: has it clean up, and waits for that. */
void janitor_finish(struct janitor *janitor);
