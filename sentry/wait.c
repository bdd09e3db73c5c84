/* Finds and collects the state changes of children and tracees, for wait4 and waitid. */
#include <sys/wait.h>

#include "sentry/cpu_time.h"
#include "sentry/lifecycle.h"
#include "sentry/ptrace.h"

static bool among(const struct wait_request *r, const struct task *t)
{
	return r->among == AMONG_ALL || r->pid == (r->among == AMONG_PID ? t->caller.tid : t->process->group);
}

static bool matches(const struct wait_request *r, const struct process *p)
{
	bool is_clone = p->exit_signal != SIGCHLD;
	if (!(r->options & __WALL) && is_clone != !!(r->options & __WCLONE))
		return false;
	return among(r, p->leader);
}

/* The WEXITED, WSTOPPED or WCONTINUED that it takes to hear from the child now, or 0. */
static int pending_event(const struct process *p)
{
	const struct process *tracer = p->leader->tracee.tracer;
	if (p->zombie)
		return tracer ? 0 : WEXITED;
	if (!p->unreported_status)
		return 0;
	return WIFCONTINUED(p->unreported_status) ? WCONTINUED : tracer == p->parent ? 0 : WSTOPPED;
}

static void collect(struct task *t, struct process *p, int options, struct wait_result *result)
{
	result->status = p->zombie ? p->exit_status : p->unreported_status;
	result->info = child_info(p->leader, t, result->status);
	result->time = cpu_time_add(process_cpu_time(p), p->children_time);
	result->paging = paging_add(process_paging(p), p->children_paging);
	if (options & WNOWAIT)
		return;
	p->unreported_status = 0;
	if (p->zombie) {
		t->process->children_time = cpu_time_add(t->process->children_time, result->time);
		t->process->children_paging = paging_add(t->process->children_paging, result->paging);
		io_count_add(&t->process->io.reads, p->io.reads);
		io_count_add(&t->process->io.writes, p->io.writes);
		process_reap(p);
	}
}

/* A leader's exit comes after those of its threads. */
static bool tracee_has_event(const struct process *tracer, const struct task *t, int options)
{
	if (t->tracee.unreported && !t->caller.killed)
		return true;
	if (!t->exited || !(options & WEXITED) || t != t->process->leader)
		return t->exited && options & WEXITED;
	list_for_each(other, &tracer->tracees, struct task, tracee.link)
		if (other->process == t->process && other != t)
			return false;
	return t->process->zombie;
}

static void collect_tracee(struct task *t, struct task *tracee, int options, struct wait_result *result)
{
	struct process *p = tracee->process;
	if (tracee == p->leader && p->zombie && p->parent == t->process) {
		collect(t, p, options, result);
		return;
	}
	result->status = tracee == p->leader ? p->exit_status : tracee->exit_status;
	if (!tracee->exited)
		result->status = W_STOPCODE(tracee->tracee.stop->code);
	result->info = child_info(tracee, t, result->status);
	result->time = process_cpu_time(p);
	result->paging = process_paging(p);
	if (!tracee->exited)
		result->info.si_code = CLD_TRAPPED;
	if (options & WNOWAIT)
		return;
	tracee->tracee.unreported = false;
	if (tracee->exited)
		ptrace_detach(tracee);
}

/* Returns 0 with a result, -EAGAIN if there could be one later, or -ECHILD. */
static int look(struct task *t, const struct wait_request *r, struct wait_result *result)
{
	int err = -ECHILD;
	list_for_each(tracee, &t->process->tracees, struct task, tracee.link) {
		if (!among(r, tracee))
			continue;
		if (tracee_has_event(t->process, tracee, r->options)) {
			collect_tracee(t, tracee, r->options, result);
			return 0;
		}
		err = -EAGAIN;
	}
	list_for_each(p, &t->process->children, struct process, sibling) {
		if (!matches(r, p) || (r->options & __WNOTHREAD && process_parent_thread(p) != t))
			continue;
		if (pending_event(p) & r->options) {
			collect(t, p, r->options, result);
			return 0;
		}
		if (!p->zombie || p->leader->tracee.tracer)
			err = -EAGAIN;
	}
	return err;
}

int task_wait(struct task *t, const struct wait_request *r, struct wait_result *result)
{
	int err;
	while ((err = look(t, r, result)) == -EAGAIN && !(r->options & WNOHANG))
		if (wait_interruptible(&t->caller, &t->process->child_events))
			return -ERESTARTSYS;
	return err == -EAGAIN ? 0 : err;
}
