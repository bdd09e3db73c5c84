/* Delivers pending signals as a task returns to the guest, and restarts interrupted syscalls. */
#include <sys/wait.h>

#include "sentry/lifecycle.h"
#include "sentry/ptrace.h"
#include "sentry/signal/internal.h"

static void report_if_all_stopped(struct process *p)
{
	if (p->stop_signal && p->stopped_count == p->task_count)
		process_report_stop(p, W_STOPCODE(p->stop_signal));
}

static void obey_stop(struct task *t)
{
	struct process *p = t->process;
	t->stop_pending = false;
	if (p->stop_signal && !t->stop_counted) {
		t->stop_counted = true;
		p->stopped_count++;
		report_if_all_stopped(p);
	}
	if (t->tracee.tracer) {
		ptrace_job_stop(t);
		return;
	}
	t->stopped = p->stop_signal;
	while (t->stopped && !t->caller.killed)
		sleeper_sleep(&t->caller.sleeper, FOREVER);
	t->stopped = false;
}

static void start_stop(struct process *p, int signo)
{
	/* Nobody would continue an orphaned group, so its terminal cannot stop it. */
	if (signo != SIGSTOP && group_orphaned(p->group))
		return;
	p->stop_signal = signo;
	list_for_each(t, &p->tasks, struct task, process_link) {
		t->stop_pending = !t->stopped;
		task_interrupt(t);
	}
}

void signal_task_left(struct task *t)
{
	signals_reassign(t->process, ~t->blocked);
	if (!t->stop_counted)
		report_if_all_stopped(t->process);
}

static long syscall_error(const struct task *t)
{
	return (int64_t)t->regs.syscall_number >= 0 ? -(long)t->regs.result : 0;
}

/* Turns an interrupted call into EINTR or a restart. `action` is the handler about to run, or NULL. */
static void settle_syscall(struct task *t, const struct abi_sigaction *action)
{
	long error = syscall_error(t);
	if (!is_restart(error))
		return;
	if (action && error != ERESTARTNOINTR && (error != ERESTARTSYS || !(action->flags & SA_RESTART))) {
		t->regs.result = -EINTR;
		t->restart.armed = false;
	} else {
		uint64_t number =
			error == ERESTART_RESTARTBLOCK ? __NR_restart_syscall : t->regs.syscall_number;
		regs_restart_syscall(&t->regs, number);
	}
	t->regs.syscall_number = -1;
}

void signal_force_segv(struct task *t)
{
	signal_force(t, &(siginfo_t){ .si_signo = SIGSEGV, .si_code = SI_KERNEL });
}

static void run_handler(struct task *t, const siginfo_t *info)
{
	int signo = info->si_signo;
	struct abi_sigaction *stored = &t->process->sighand->actions[signo], action = *stored;
	if (action.flags & SA_RESETHAND)
		stored->handler = ABI_SIG_DFL;
	settle_syscall(t, &action);
	if (signal_push_frame(t, &action, info, t->restore_blocked ? t->saved_blocked : t->blocked)) {
		if (signo == SIGSEGV)
			process_die(t, info);
		else
			signal_force_segv(t);
		return;
	}
	t->restore_blocked = false;
	t->regs.syscall_number = -1;
	if (ptrace_is_stepping(t)) /* entering the handler is the step */
		signal_force(t, &(siginfo_t){ .si_signo = SIGTRAP, .si_code = TRAP_TRACE });
	signal_set_blocked(t, t->blocked | action.mask | (action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(signo)));
}

static void act_on(struct task *t, const siginfo_t *info)
{
	struct process *p = t->process;
	const struct observer *observer = t->kernel->config.observer;
	if (observer)
		observer->signal(t, info);
	bool is_fault = info->si_code > 0 && info->si_code != SI_KERNEL;
	switch (signal_effect(p, info->si_signo)) {
	case EFFECT_IGNORE:
		break;
	case EFFECT_STOP:
		start_stop(p, info->si_signo);
		break;
	case EFFECT_KILL:
		if (pid_home(p->pid)->reaper != p || is_fault || info->si_signo == SIGSEGV)
			process_die(t, info);
		break;
	case EFFECT_HANDLER:
		run_handler(t, info);
		break;
	}
}

static void restore_mask(struct task *t)
{
	if (t->restore_blocked)
		signal_set_blocked(t, t->saved_blocked);
	t->restore_blocked = false;
}

void signal_deliver(struct task *t)
{
	long error = syscall_error(t);
	if (error != EINTR && !is_restart(error))
		restore_mask(t);
	do {
		if (t->caller.interrupted || is_restart(error))
			task_complete_regs(t);
		while (t->caller.interrupted && !t->caller.killed) {
			siginfo_t info;
			if (t->stop_pending || t->tracee.stop_wanted)
				obey_stop(t);
			else if (signal_dequeue(t, ~t->blocked, &info) && ptrace_signal(t, &info))
				act_on(t, &info);
			else if (task_work_interrupts(&t->works))
				task_work_run(t);
		}
		settle_syscall(t, NULL);
		restore_mask(t);
	} while (t->caller.interrupted && !t->caller.killed);
}

void signal_prepare_retry(struct task *t)
{
	restore_mask(t);
	signal_recheck(t);
}
