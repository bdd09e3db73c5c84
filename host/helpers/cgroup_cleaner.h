/* A process that outlives a killed launcher just long enough to remove what the host would not: cgroups,
 * and a sandbox that was stopped for its share of the CPU. It hears nothing from the sentry. */
#pragma once

#include "host/cgroup/cgroup.h"
#include "host/helpers/helper.h"

int cgroup_cleaner_start(struct helper_process *cleaner, const struct cgroup groups[CONTROLLER_COUNT]);

/* Names the process group to kill if the launcher dies. */
void cgroup_cleaner_watch(const struct helper_process *cleaner, pid_t group);

/* Once the sandbox is gone: has it clean up, and waits for that. */
void cgroup_cleaner_finish(struct helper_process *cleaner);
