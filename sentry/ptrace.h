/* ptrace between guests, for its syscall and for the places where a tracee stops. A tracer is a process: any
 * of its threads may make requests. */
#pragma once

#include <sys/ptrace.h>

#include "sentry/task.h"

/* The tracer's side. Each keeps the kernel lock, but for attaching to a stopped task, which sleeps. */

int ptrace_attach(struct task *t, struct task *target, bool seize, uint32_t options);
int ptrace_trace_me(struct task *t);

/* Lets a stopped tracee go on, as a request such as PTRACE_CONT, _SYSCALL or _LISTEN asks. */
void ptrace_resume(struct task *target, int request, int signo);

/* Asks a seized tracee for a PTRACE_EVENT_STOP. */
void ptrace_interrupt(struct task *target);

/* Lets a tracee go. If it is a zombie, its parent now hears of it. */
void ptrace_detach(struct task *target);
void ptrace_detach_all(struct process *tracer);

/* Tells the tracer of a stop or an exit. */
void ptrace_notify(struct task *t, int wait_status);

/* The tracee's side. Each does nothing to a task that is not traced, and may sleep. */

static inline bool ptrace_is_stepping(const struct task *t)
{
	return t->tracee.resumed_by == PTRACE_SINGLESTEP || t->tracee.resumed_by == PTRACE_SYSEMU_SINGLESTEP;
}

/* Stops if the tracer has asked for this event, and says whether it did and the task still lives. */
bool ptrace_event(struct task *t, int event, uint64_t message);

/* The stop before it exits, whatever has killed it. */
void ptrace_exiting(struct task *t);

/* Returns whether the call in t->regs is to run. */
bool ptrace_syscall_entered(struct task *t);
void ptrace_syscall_leaving(struct task *t);

/* The tracer may change the signal. Returns whether there still is one to act on. */
bool ptrace_signal(struct task *t, siginfo_t *info);

/* A job-control stop, or one that ptrace_interrupt asked for. */
void ptrace_job_stop(struct task *t);

/* Attaches a new task if its parent's tracer wants that, and gives the event to report, or 0. */
int ptrace_inherit(struct task *t, struct task *child, uint64_t clone_flags, int exit_signal);

void ptrace_execed(struct task *t, pid_t former_tid);
