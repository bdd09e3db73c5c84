/* The permission checks that priority.c and sched.c share, for changing a task's scheduling. */
#pragma once

#include "syscalls/syscalls.h"

/* Whether `t` runs as the owner of `target`, or has CAP_SYS_NICE over it. */
bool may_schedule(const struct task *t, const struct task *target);

/* Whether `target` has no capability that `t` lacks, or `t` has CAP_SYS_NICE over it. */
bool may_outrank(const struct task *t, const struct task *target);

/* Whether the RLIMIT_NICE of `target` lets it have this nice value. */
bool nice_within_limit(const struct task *target, int nice);

/* Whether the caller may ask for this I/O priority: 0, -EPERM or -EINVAL. */
int check_ioprio(const struct cred *cred, int ioprio);
