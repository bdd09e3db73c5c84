/* Ends tasks and processes: exit and kill, reparenting, notifying the parent, and reaping. */
#include <sys/wait.h>

#include "net/socket.h"
#include "sentry/cache/cache.h"
#include "sentry/core_dump.h"
#include "sentry/cpu_time.h"
#include "sentry/futex.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/ptrace.h"
#include "sentry/terminal.h"
#include "sentry/timers.h"

void task_kill(struct task *t)
{
	t->caller.killed = true;
	task_interrupt(t);
}

void process_kill(struct process *p, int wait_status)
{
	if (p->exiting)
		return;
	p->exiting = true;
	p->exit_status = wait_status;
	p->stop_signal = p->unreported_status = 0;
	list_for_each(t, &p->tasks, struct task, process_link)
		task_kill(t);
}

void process_die(struct task *t, const siginfo_t *info)
{
	if (t->caller.killed) /* another thread's exit or exec has won */
		return;
	bool dumped = core_dump_due(t, info->si_signo) && core_dump(t, info);
	process_kill(t->process, info->si_signo | (dumped ? WCOREFLAG : 0));
}

void task_switch_mm(struct task *t, struct mm *mm, struct context *context)
{
	cache_end(t);
	if (t->mm && t->caller.tid->task == t) {
		task_work_abandon(t);
		futex_task_exit(t);
		paging_leave_mm(t, mm);
		affinity_leave_context(t);
		cpu_time_leave_mm(t);
	}
	struct task *parent = steal(t->vfork_parent);
	if (t->context)
		context_leave_thread(t->context);
	if (parent && t->context_borrowed)
		parent->context = t->context;
	else if (t->context)
		context_release(t->context);
	if (parent)
		sleeper_wake(&parent->caller.sleeper);
	AUTO(mm) old = t->mm;
	t->mm = mm;
	t->context = context;
	t->context_borrowed = false;
	if (mm)
		t->process->space_cpu_counted_ns = 0;
}

void task_reap(struct task *t)
{
	signal_queue_clear(t->process, &t->signals);
	list_remove(&t->tracee.link);
	t->tracee.tracer = NULL;
	list_remove(&t->kernel_link);
	t->caller.tid->task = NULL;
	t->caller.tid->reaped = true;
	t->caller.tid->exit_status = t == t->process->leader ? t->process->exit_status : t->exit_status;
	wait_wake(&t->caller.tid->exit_waiters, 0);
	task_put(t);
}

void process_reap(struct process *p)
{
	signal_queue_clear(p, &p->signals); /* now, for whoever has waited for the room */
	list_remove(&p->sibling);
	list_remove(&p->group_link);
	list_remove(&p->session_link);
	p->parent = p->leader->container->init->process;
	p->parent_thread = NULL;
	task_reap(p->leader);
}

siginfo_t child_info(const struct task *child, const struct task *viewer, int wait_status)
{
	siginfo_t info = signal_info_from(child, viewer->process, SIGCHLD, CLD_EXITED);
	info.si_pid = caller_pid_nr(&viewer->caller, child->caller.tid);
	info.si_status = wait_status >> 8;
	if (WIFCONTINUED(wait_status)) {
		info.si_code = CLD_CONTINUED;
		info.si_status = SIGCONT;
	} else if (WIFSTOPPED(wait_status)) {
		info.si_code = CLD_STOPPED;
	} else if (WIFSIGNALED(wait_status)) {
		info.si_code = WCOREDUMP(wait_status) ? CLD_DUMPED : CLD_KILLED;
		info.si_status = WTERMSIG(wait_status);
	}
	return info;
}

static void tell_parent(struct process *p, int signo, int wait_status)
{
	if (signo) {
		siginfo_t info = child_info(p->leader, p->parent->leader, wait_status);
		struct cpu_time time = process_cpu_time(p);
		info.si_signo = signo;
		info.si_utime = ns_to_ticks(time.user_ns);
		info.si_stime = ns_to_ticks(time.system_ns);
		signal_send_process(p->parent, &info);
	}
	wait_wake(&p->parent->child_events, 0);
}

void process_report_stop(struct process *p, int wait_status)
{
	cache_recall_signals(p->parent);
	const struct abi_sigaction *action = &p->parent->sighand->actions[SIGCHLD];
	p->unreported_status = wait_status;
	if (p->watcher && p->watcher->stopped)
		p->watcher->stopped(p->watcher, wait_status);
	tell_parent(p, action->handler == ABI_SIG_IGN || action->flags & SA_NOCLDSTOP ? 0 : SIGCHLD,
		    wait_status);
}

void process_report_exit(struct process *p)
{
	if (p->leader->tracee.tracer) { /* who hears first */
		ptrace_notify(p->leader, p->exit_status);
		return;
	}
	cache_recall_signals(p->parent);
	const struct abi_sigaction *action = &p->parent->sighand->actions[SIGCHLD];
	bool ignored = p->exit_signal == SIGCHLD && action->handler == ABI_SIG_IGN;
	bool unwanted = ignored || (p->exit_signal == SIGCHLD && action->flags & SA_NOCLDWAIT);
	tell_parent(p, ignored ? 0 : p->exit_signal, p->exit_status);
	if (unwanted)
		process_reap(p);
}

/* Who adopts the children of `p`. */
static struct process *find_reaper(const struct process *p)
{
	const struct pid_ns *ns = pid_home(p->pid);
	for (struct process *a = p->parent; a && pid_home(a->pid) == ns; a = a->parent)
		if (a->subreaper && !a->zombie)
			return a;
	return ns->dead ? p->leader->container->init->process : ns->reaper;
}

/* A PID namespace does not outlive its process 1. Sleeps until the others have let go of all they held. */
static void end_namespace(struct pid_ns *ns)
{
	ns->dead = true;
	ns->reaper = NULL;
	for (struct pid *pid = pid_find_from(ns, 2); pid; pid = pid_find_from(ns, pid_nr(pid, ns) + 1))
		if (pid->task)
			process_kill(pid->task->process, SIGKILL);
	for (pid_t nr = 2; pid_find_from(ns, nr); nr++) {
		AUTO(pid) pid = pid_get(pid_find_from(ns, nr));
		nr = pid_nr(pid, ns);
		while (pid->task && !pid->task->exited)
			wait_uninterruptible(&pid->exit_waiters);
	}
}

static bool anchors_group(const struct process *parent, const struct process *p)
{
	return parent->group != p->group && parent->session == p->session;
}

static void signal_parent_death(const struct task *parent, struct process *child)
{
	list_for_each(t, &child->tasks, struct task, process_link) {
		siginfo_t info = signal_info_from(parent, child, t->parent_death_signal, SI_USER);
		if (info.si_signo)
			signal_send_process(child, &info);
	}
}

/* The children of a thread that exits pass to one of those that are left. */
static void pass_children_on(const struct task *t)
{
	list_for_each(child, &t->process->children, struct process, sibling) {
		if (child->parent_thread != t)
			continue;
		child->parent_thread = NULL;
		signal_parent_death(t, child);
	}
	wait_wake(&t->process->child_events, 0);
}

static void give_up_children(struct process *p)
{
	struct process *reaper = find_reaper(p);
	for (struct process *child; (child = list_first(&p->children, struct process, sibling));) {
		AUTO(task) held = task_get(child->leader);
		list_remove(&child->sibling);
		list_append(&reaper->children, &child->sibling);
		child->parent = reaper;
		child->parent_thread = NULL;
		child->exit_signal = SIGCHLD;
		signal_parent_death(p->leader, child);
		if (child->zombie)
			process_report_exit(child);
		if (anchors_group(p, child))
			group_check_orphaned(child->group);
	}
}

static void process_exit(struct process *p)
{
	if (!p->exiting)
		p->exit_status = p->leader->exit_status;
	p->exiting = true;
	process_timers_free(p);
	if (pid_home(p->pid)->reaper == p)
		end_namespace(pid_home(p->pid));
	p->zombie = true;
	terminal_exit(p);
	ptrace_detach_all(p);
	give_up_children(p);
	if (anchors_group(p->parent, p))
		group_check_orphaned(p->group);
	wait_wake(&p->pid->exit_waiters, 0);
	if (p->watcher)
		p->watcher->exited(p->watcher, p->exit_status);

	/* Zombies go to the front, where wait finds them at once. */
	list_remove(&p->sibling);
	list_prepend(&p->parent->children, &p->sibling);
	process_report_exit(p);
}

void task_exit(struct task *t)
{
	struct process *p = t->process;
	const struct observer *observer = t->kernel->config.observer;
	if (p->core_dump)
		core_dump_join(t);
	if (p->exiting)
		t->exit_status = p->exit_status;
	ptrace_exiting(t);
	if (observer)
		observer->exit(t, t->exit_status);
	container_note_exit(t);
	socket_put(steal(t->freeze.lingering));
	task_release_resources(t);

	/* From here on the kernel lock is kept, unless a PID namespace ends. */
	cpu_time_stop(t);
	p->past_paging.sleeps += t->caller.sleeper.sleeps;
	t->exited = true;
	list_remove(&t->process_link);
	p->task_count--;
	p->stopped_count -= t->stop_counted;
	wait_wake(&t->caller.tid->exit_waiters, 0);
	if (p->execing)
		sleeper_wake(&p->execing->caller.sleeper);
	if (t != p->leader && t->tracee.tracer)
		ptrace_notify(t, t->exit_status);
	else if (t != p->leader)
		task_reap(t);
	if (p->task_count) {
		if (!list_empty(&p->children))
			pass_children_on(t);
		signal_task_left(t);
	} else {
		/* When no thread called exit_group, the last one's status is the process's. */
		p->leader->exit_status = t->exit_status;
		process_exit(p);
	}
}
