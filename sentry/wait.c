/* Waiting for children. */
#include <sys/wait.h>

#include "sentry/cpu_time.h"
#include "sentry/lifecycle.h"

static bool matches(const struct wait_request *r, const struct process *p)
{
	bool is_clone = p->exit_signal != SIGCHLD;
	if (!(r->options & __WALL) && is_clone != !!(r->options & __WCLONE))
		return false;
	return r->among == AMONG_ALL || r->pid == (r->among == AMONG_PID ? p->pid : p->group);
}

/* The WEXITED, WSTOPPED or WCONTINUED that it takes to hear from the child now, or 0. */
static int news_of(const struct process *p)
{
	if (p->zombie)
		return WEXITED;
	if (!p->unreported_status)
		return 0;
	return WIFCONTINUED(p->unreported_status) ? WCONTINUED : WSTOPPED;
}

static void collect(struct task *t, struct process *p, int options, struct wait_result *result)
{
	result->status = p->zombie ? p->exit_status : p->unreported_status;
	result->info = child_info(p->leader, t, result->status);
	result->time = cpu_time_add(process_cpu_time(p), p->children_time);
	if (options & WNOWAIT)
		return;
	p->unreported_status = 0;
	if (p->zombie) {
		t->process->children_time = cpu_time_add(t->process->children_time, result->time);
		process_reap(p);
	}
}

/* Returns 0 with a result, -EAGAIN if there could be one later, or -ECHILD. */
static int look(struct task *t, const struct wait_request *r, struct wait_result *result)
{
	int err = -ECHILD;
	list_for_each(p, &t->process->children, struct process, sibling) {
		if (!matches(r, p))
			continue;
		if (news_of(p) & r->options) {
			collect(t, p, r->options, result);
			return 0;
		}
		if (!p->zombie)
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
