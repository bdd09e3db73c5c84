/* The files that stand for a process, for pidfd_open and CLONE_PIDFD. */
#include "sentry/lifecycle.h"
#include "sentry/snapshot/snapshot.h"

static uint32_t pidfd_poll(struct caller *c, struct file *f)
{
	const struct task *t = ((struct pid *)f->data)->task;
	if (!t)
		return POLLIN | POLLRDNORM | POLLHUP;
	return (f->flags & ABI_PIDFD_THREAD ? t->exited : t->process->zombie) ? POLLIN | POLLRDNORM : 0;
}

static void pidfd_describe(struct caller *c, struct file *f, struct buffer *out)
{
	const struct pid *pid = f->data;
	pid_t nr = pid->task ? caller_pid_nr(c, pid) : -1;
	buffer_printf(out, "Pid:\t%d\nNSpid:\t%d\n", nr, nr);
}

static void pidfd_release(struct file *f)
{
	pid_put(f->data);
}

static const struct file_ops pidfd_ops = {
	.poll = pidfd_poll,
	.describe = pidfd_describe,
	.release = pidfd_release,
	.anon_name = "[pidfd]",
};

struct file *pidfd_new(struct task *t, struct pid *pid, uint32_t flags)
{
	struct file *f = file_new_anon(&t->caller, &pidfd_ops, 0700, O_RDWR | flags);
	if (f) {
		f->flags |= flags;
		f->data = pid_get(pid);
		f->waiters = &pid->exit_waiters;
	}
	return f;
}

struct pid *pidfd_pid(const struct file *f)
{
	return f->ops == &pidfd_ops ? f->data : NULL;
}

static void *snapshot_pidfd(struct snapshot *s, void *object)
{
	struct file *f = object;
	struct pid *pid = snap_need(s, "pid", pid, pidfd_pid(f));
	return f ?: snapshot_made(s, pidfd_new(task_of(s->caller), pid, 0));
}

SNAPSHOT_TYPE(file, pidfd, &pidfd_ops, snapshot_pidfd);
