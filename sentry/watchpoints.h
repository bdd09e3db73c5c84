/* The debug registers of a traced task. The host's belong to the stub, so while any is enabled the task runs
 * one instruction at a time. A write that leaves a value as it was goes unnoticed, and reads cannot be
 * watched. */
#pragma once

#include "common/types.h"

struct fault;
struct task;

enum { WATCHPOINT_COUNT = 4 };

struct watchpoints {
	uint64_t addresses[WATCHPOINT_COUNT], status, control; /* DR0 to DR3, DR6 and DR7 */
	uint64_t values[WATCHPOINT_COUNT];		       /* before the step under way */
	uint64_t resume_ip; /* of the breakpoint that it has stopped at, and is now to pass */
};

static inline bool watchpoints_enabled(const struct watchpoints *w)
{
	return w->control & 0xff;
}

/* As PTRACE_PEEKUSER and PTRACE_POKEUSER on a debug register. */
uint64_t watchpoints_get(const struct watchpoints *w, size_t number);
int watchpoints_set(struct watchpoints *w, size_t number, uint64_t value);

/* Each may drop the kernel lock. The first returns whether the task is to run. The second may amend a fault,
 * and returns whether the task is to get it. `watched` says that the first was called for this run. */
bool watchpoints_before_step(struct task *t);
bool watchpoints_filter_fault(struct task *t, bool watched, struct fault *fault);
