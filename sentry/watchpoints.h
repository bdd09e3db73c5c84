/* The debug registers of a traced task. The host's belong to the stub, so while any is enabled the task runs
 * one instruction at a time. A write that leaves a value as it was goes unnoticed, and reads cannot be
 * watched. */
#pragma once

#include "base/wait.h"
#include "common/types.h"

struct task;
struct trap;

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

/* A process's threads step in turns, so that it is known which of them has changed a value. */
struct step_turns {
	uint64_t issued, serving;
	struct wait_queue waiters;
};

/* Each may drop the kernel lock. The first is for a task with enabled watchpoints, and returns whether it is
 * to step. The second must then follow, and may change the trap. It is also for any other traced task. */
bool watchpoints_before_step(struct task *t);
void watchpoints_after_run(struct task *t, bool watched, struct trap *trap);
