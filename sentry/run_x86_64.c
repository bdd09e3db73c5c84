/* The loop that every task runs: into the guest, and out again with a syscall or a fault. */
#include "sentry/cache/cache.h"
#include "sentry/cpu_time.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/ptrace.h"
#include "sentry/seccomp.h"
#include "sentry/timers.h"

/* A freeze may suspend the call any number of times. */
static void make_call(struct task *t)
{
	struct regs *r = &t->regs;
	do {
		struct sysargs args = syscall_args(r);
		t->caller.deadline = 0;
		t->caller.cut_short = false;
		long result = cache_dispatch(t, r->orig_rax, &args);
		r->rax = result;
	} while (t->freeze.asked && freeze_in_call(t, (long)r->rax));
	t->caller.resumed_deadline = t->caller.transferred = t->freeze.items = 0;
	t->caller.cut_short = false;
}

static void answer_syscall(struct task *t)
{
	struct regs *r = &t->regs;
	r->orig_rax = (uint64_t)(int)r->rax; /* Linux ignores the upper half */
	r->rax = -ENOSYS;
	/* A tracer may change the call, or cancel it with the number -1. */
	bool traced = t->tracee.tracer;
	bool runs = !traced || (ptrace_syscall_entered(t) && (int64_t)r->orig_rax != -1);
	if (runs && (!t->seccomp || seccomp_permits(t)))
		make_call(t);
	if (t->tracee.tracer)
		ptrace_syscall_leaving(t);
}

static void answer_fault(struct task *t, const struct fault *fault)
{
	if (fault->signo == SIGSEGV && fault->code == SEGV_MAPERR && mm_grow_stack(t, fault->addr))
		return;
	t->fault = *fault;
	siginfo_t info = { .si_signo = fault->signo, .si_code = fault->code };
	info.si_addr = (void *)fault->addr;
	signal_force(t, &info);
}

static void run_guest(struct task *t)
{
	struct trap trap = { 0 };
	t->regs.orig_rax = -1;
	bool watched = watchpoints_enabled(&t->tracee.watchpoints);
	if (watched && !watchpoints_before_step(t))
		return;
	uint64_t step = watched || ptrace_is_stepping(t) ? EFLAGS_TRAP & ~t->regs.eflags : 0;
	t->regs.eflags |= step;
	watchdog_note_run(&t->kernel->watchdog);
	cache_publish(t);
	context_run(t->context, &t->regs, &trap, t->tracee.tracer);
	/* A signal handler could not unwind from a trampoline, so the thread runs on to the call that it is
	 * about to make. The fast path is closed meanwhile, so that call traps. */
	while (trap.kind == TRAP_KICKED && !step && mm_leads_to_fast_path(t->mm, t->regs.rip) &&
	       !t->caller.killed)
		context_run(t->context, &t->regs, &trap, true);
	t->regs.eflags &= ~step;
	if (watched || t->tracee.tracer)
		watchpoints_after_run(t, watched, &trap);
	t->guest_exits++;
	wait_wake(&t->guest_exit_waiters, 0);
	cache_collect(t, &trap);
	switch (trap.kind) {
	case TRAP_SYSCALL:
		if (trap.signals)
			mm_note_traps(t, t->regs.rip, trap.signals);
		answer_syscall(t);
		break;
	case TRAP_FOREIGN_SYSCALL:
		report_unsupported(t, "32-bit syscall", t->regs.rax);
		t->regs.rax = -ENOSYS;
		break;
	case TRAP_FAULT:
		answer_fault(t, &trap.fault);
		break;
	case TRAP_KICKED:
		break;
	case TRAP_DEAD:
		process_kill(t->process, SIGKILL);
		break;
	}
	if (!t->caller.killed && mm_commit(t))
		process_kill(t->process, SIGKILL);
}

/* A snapshot must not have the mappings that were made ahead. */
static void freeze_task(struct task *t)
{
	cache_collect(t, &(struct trap){ TRAP_KICKED });
	freeze_between_calls(t);
}

void task_run(struct task *t)
{
	cpu_time_start(t);
	if (!t->mm)
		container_run_first(t);
	if (t->set_tid.raw) {
		pid_t tid = caller_pid_nr(&t->caller, t->caller.tid);
		copy_out(t, t->set_tid, &tid, sizeof tid); /* Linux ignores a fault here too */
	}
	if (t->freeze.in_call) { /* it has been restored */
		freeze_resume_call(t);
		if (!t->caller.killed)
			make_call(t);
	}
	while (!t->caller.killed) {
		platform_recycle(t->kernel->platform);
		signal_deliver(t);
		if (t->cpu_timers_due)
			thread_timers_check(t);
		else if (t->affinity_changed)
			affinity_apply(t);
		else if (t->freeze.asked)
			freeze_task(t);
		else if (t->container->paused)
			wait_killable(&t->caller, &t->container->resumed);
		else if (!t->caller.killed)
			run_guest(t);
	}
	task_exit(t);
	platform_recycle(t->kernel->platform);
}

void task_complete_regs(struct task *t)
{
	if (t->caller.killed || !context_in_fast_path(t->context))
		return;
	uint64_t number = t->regs.orig_rax;
	if (context_complete(t->context, &t->regs))
		process_kill(t->process, SIGKILL);
	t->regs.orig_rax = number;
	t->guest_exits++;
	wait_wake(&t->guest_exit_waiters, 0);
}

void task_interrupt(struct task *t)
{
	t->caller.interrupted = true;
	sleeper_wake(&t->caller.sleeper);
	if (t->context)
		context_kick(t->context, t->caller.killed);
}
