/* Attaches, stops and resumes the guest tasks that another guest traces with ptrace(2). */
#include "sentry/ptrace.h"

#include <linux/sched.h>
#include <sys/wait.h>

#include "sentry/cache/cache.h"
#include "sentry/lifecycle.h"

enum { SYSCALL_STOP_MARK = 0x80, MESSAGE_SYSCALL_ENTRY = 1, MESSAGE_SYSCALL_EXIT = 2 };

static void link_tracee(struct process *tracer, struct task *t, bool seized, uint32_t options,
			bool privileged)
{
	t->tracee = (struct tracee){
		.tracer = tracer, .seized = seized, .options = options, .privileged = privileged
	};
	list_append(&tracer->tracees, &t->tracee.link);
}

static bool has_ptrace_capability(const struct task *tracer, const struct task *target)
{
	return capable_in(tracer->caller.cred, target->caller.cred->ns, CAP_SYS_PTRACE);
}

int ptrace_attach(struct task *t, struct task *target, bool seize, uint32_t options)
{
	if (target->process == t->process || !target->mm || target->tracee.tracer ||
	    !task_may_inspect(t, target))
		return -EPERM;
	link_tracee(t->process, target, seize, options, has_ptrace_capability(t, target));
	bool was_stopped = target->stopped;
	if (was_stopped) {
		target->stopped = false;
		target->tracee.stop_wanted = true;
		task_interrupt(target);
	}
	if (!seize)
		signal_send_task(target, &(siginfo_t){ .si_signo = SIGSTOP, .si_code = SI_KERNEL });
	/* As in Linux, a task that was stopped takes requests at once, with no wait for it in between. */
	while (was_stopped && target->tracee.tracer == t->process && target->tracee.stop_wanted &&
	       !target->caller.killed && !target->exited)
		if (wait_killable(&t->caller, &t->process->child_events))
			break;
	return 0;
}

int ptrace_trace_me(struct task *t)
{
	struct process *parent = t->process->parent;
	if (t->tracee.tracer || !parent->parent) /* process 1 would never answer */
		return -EPERM;
	if (!domain_within(t->caller.cred->domain, parent->leader->caller.cred->domain))
		return -EPERM;
	link_tracee(parent, t, false, 0, has_ptrace_capability(t, t));
	return 0;
}

void ptrace_resume(struct task *target, int request, int signo)
{
	struct tracee *tracee = &target->tracee;
	tracee->unreported = false;
	tracee->listening = request == PTRACE_LISTEN;
	if (tracee->listening && !tracee->stop_wanted)
		return;
	tracee->resumed_by = request;
	tracee->resume_signal = signo;
	tracee->stop = NULL;
	sleeper_wake(&target->caller.sleeper);
}

void ptrace_interrupt(struct task *target)
{
	target->tracee.stop_wanted = true;
	task_interrupt(target);
	if (target->tracee.listening)
		ptrace_resume(target, PTRACE_LISTEN, 0);
}

void ptrace_detach(struct task *target)
{
	struct process *p = target->process;
	list_remove(&target->tracee.link);
	target->tracee = (struct tracee){ .resume_signal = target->tracee.resume_signal };
	if (!target->exited) {
		target->stop_pending = p->stop_signal;
		sleeper_wake(&target->caller.sleeper);
		if (target->stop_pending)
			task_interrupt(target);
	} else if (target != p->leader) {
		task_reap(target);
	} else if (p->zombie) {
		process_report_exit(p);
	}
}

void ptrace_detach_all(struct process *tracer)
{
	for (struct task *t; (t = list_first(&tracer->tracees, struct task, tracee.link));) {
		if (t->tracee.options & PTRACE_O_EXITKILL)
			process_kill(t->process, SIGKILL);
		ptrace_detach(t);
	}
}

void ptrace_notify(struct task *t, int wait_status)
{
	struct process *tracer = t->tracee.tracer;
	siginfo_t info = child_info(t, tracer->leader, wait_status);
	bool stop = WIFSTOPPED(wait_status);
	if (stop) {
		info.si_code = CLD_TRAPPED;
		info.si_status &= 0x7f;
	}
	cache_recall_signals(tracer);
	if (!stop || !(tracer->sighand->actions[SIGCHLD].flags & SA_NOCLDSTOP))
		signal_send_process(tracer, &info);
	wait_wake(&tracer->child_events, 0);
}

/* `code` is what wait shows above the low byte. Returns the signal that the tracer resumed it with. */
static int stop(struct task *t, int code, siginfo_t *info, uint64_t message)
{
	struct tracee *tracee = &t->tracee;
	if (t->caller.killed || !tracee->tracer)
		return 0;
	tracee->stop = &(struct ptrace_stop){ code, info, message };
	tracee->unreported = true;
	tracee->listening = tracee->stop_wanted = false;
	tracee->resume_signal = info && code == info->si_signo ? code : 0; /* if the tracer dies */
	ptrace_notify(t, W_STOPCODE(code));
	while (tracee->stop && !t->caller.killed)
		sleeper_sleep(&t->caller.sleeper, FOREVER);
	tracee->stop = NULL;
	tracee->unreported = false;
	t->caller.interrupted |=
		!!(signal_pending(t) & ~t->blocked); /* signals sent during the stop woke no thread */
	return tracee->resume_signal;
}

static int stop_with_code(struct task *t, int code, uint64_t message)
{
	siginfo_t info = signal_info_from(t, t->process, code & 0x7f, code);
	return stop(t, code, &info, message);
}

bool ptrace_event(struct task *t, int event, uint64_t message)
{
	if (!(t->tracee.options & 1 << event))
		return false;
	stop_with_code(t, SIGTRAP | event << 8, message);
	return !t->caller.killed;
}

/* A tracer that is dying too would never answer, and may itself be stopped for this task. */
void ptrace_exiting(struct task *t)
{
	if (!(t->tracee.options & PTRACE_O_TRACEEXIT) || t->tracee.tracer->exiting || !t->context)
		return;
	t->caller.killed = false;
	task_complete_regs(t);
	ptrace_event(t, PTRACE_EVENT_EXIT, t->exit_status);
	t->caller.killed = t->caller.interrupted = true;
}

static void syscall_stop(struct task *t, uint64_t message)
{
	int mark = t->tracee.options & PTRACE_O_TRACESYSGOOD ? SYSCALL_STOP_MARK : 0;
	int signo = stop_with_code(t, SIGTRAP | mark, message);
	if (signo && t->tracee.tracer)
		signal_send_task(t, &(siginfo_t){ .si_signo = signo, .si_code = SI_KERNEL });
}

bool ptrace_syscall_entered(struct task *t)
{
	int mode = t->tracee.resumed_by;
	bool emulated = mode == PTRACE_SYSEMU || mode == PTRACE_SYSEMU_SINGLESTEP;
	if (mode == PTRACE_SYSCALL || emulated)
		syscall_stop(t, MESSAGE_SYSCALL_ENTRY);
	return !emulated && !t->caller.killed;
}

void ptrace_syscall_leaving(struct task *t)
{
	if (t->tracee.resumed_by == PTRACE_SYSCALL)
		syscall_stop(t, MESSAGE_SYSCALL_EXIT);
	else if (t->tracee.resumed_by == PTRACE_SINGLESTEP) /* the processor does not trap after a call */
		signal_force(t, &(siginfo_t){ .si_signo = SIGTRAP, .si_code = TRAP_BRKPT });
}

bool ptrace_signal(struct task *t, siginfo_t *info)
{
	if (!t->tracee.tracer)
		return true;
	int signo = stop(t, info->si_signo, info, 0);
	if (!signo || t->caller.killed)
		return false;
	if (signo != info->si_signo)
		*info = signal_info_from((t->tracee.tracer ?: t->process)->leader, t->process, signo,
					 SI_USER);
	if (!(t->blocked & SIGNAL_BIT(signo)))
		return true;
	signal_send_task(t, info);
	return false;
}

void ptrace_job_stop(struct task *t)
{
	int signo = t->process->stop_signal ?: SIGTRAP;
	if (t->tracee.seized)
		stop_with_code(t, signo | PTRACE_EVENT_STOP << 8, 0);
	else
		stop(t, signo, NULL, 0);
}

int ptrace_inherit(struct task *t, struct task *child, uint64_t clone_flags, int exit_signal)
{
	const struct tracee *from = &t->tracee;
	int event = clone_flags & CLONE_VFORK ? PTRACE_EVENT_VFORK
		    : exit_signal == SIGCHLD  ? PTRACE_EVENT_FORK
					      : PTRACE_EVENT_CLONE;
	if (clone_flags & CLONE_UNTRACED || !(from->options & 1 << event))
		event = 0;
	if (!from->tracer || (!event && !(clone_flags & CLONE_PTRACE)))
		return 0;
	link_tracee(from->tracer, child, from->seized, from->options, from->privileged);
	if (from->seized)
		ptrace_interrupt(child);
	else
		signal_send_task(child, &(siginfo_t){ .si_signo = SIGSTOP, .si_code = SI_USER });
	return event;
}

void ptrace_execed(struct task *t, pid_t former_tid)
{
	t->regs.result = 0;
	t->tracee.watchpoints = (struct watchpoints){ 0 };
	if (t->tracee.tracer && !ptrace_event(t, PTRACE_EVENT_EXEC, former_tid) && !t->tracee.seized)
		t->caller.ops->raise(&t->caller, SIGTRAP);
}
