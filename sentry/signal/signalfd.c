/* The file behind signalfd(2). It gives the signals of whichever task reads it, so every signal in the kernel
 * wakes its waiters. */
#include <sys/signalfd.h>

#include "common/heap.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/task.h"

struct signalfd {
	sigmask_t mask;
};

static struct signalfd_siginfo flatten(const siginfo_t *info)
{
	struct signalfd_siginfo out = { .ssi_signo = info->si_signo,
					.ssi_errno = info->si_errno,
					.ssi_code = info->si_code };
	bool from_kernel = info->si_code > 0 && info->si_code != SI_KERNEL;
	if (info->si_code == SI_TIMER) {
		out.ssi_tid = info->si_timerid;
		out.ssi_overrun = info->si_overrun;
	} else if (info->si_code == SI_SIGIO || (from_kernel && info->si_signo != SIGCHLD)) {
		out.ssi_band = info->si_band;
		out.ssi_fd = info->si_fd;
		return out;
	} else {
		out.ssi_pid = info->si_pid;
		out.ssi_uid = info->si_uid;
	}
	if (from_kernel) {
		out.ssi_status = info->si_status;
		out.ssi_utime = info->si_utime;
		out.ssi_stime = info->si_stime;
	} else if (info->si_code < 0) {
		out.ssi_ptr = (uint64_t)info->si_ptr;
		out.ssi_int = info->si_int;
	}
	return out;
}

static ssize_t signalfd_read(struct caller *c, struct file *f, struct io *io)
{
	const struct signalfd *s = f->data;
	struct task *t = task_of(c);
	size_t done = 0;
	if (io->size < sizeof(struct signalfd_siginfo))
		return -EINVAL;
	while (io->size - done >= sizeof(struct signalfd_siginfo)) {
		siginfo_t info;
		if (signal_dequeue(t, s->mask, &info)) {
			struct signalfd_siginfo record = flatten(&info);
			memcpy((char *)io->buf + done, &record, sizeof record);
			done += sizeof record;
		} else if (done || io->nonblock) {
			break;
		} else if (wait_interruptible(c, &t->process->sighand->arrivals)) {
			return -ERESTARTSYS;
		}
	}
	return (ssize_t)done ?: -EAGAIN;
}

static uint32_t signalfd_poll(struct caller *c, struct file *f)
{
	const struct signalfd *s = f->data;
	return signal_pending(task_of(c)) & s->mask ? POLLIN : 0;
}

static void signalfd_describe(struct caller *c, struct file *f, struct buffer *out)
{
	buffer_printf(out, "sigmask:\t%016lx\n", ((struct signalfd *)f->data)->mask);
}

static void signalfd_release(struct file *f)
{
	kfree(f->data);
}

static const struct file_ops signalfd_ops = {
	.read = signalfd_read,
	.poll = signalfd_poll,
	.describe = signalfd_describe,
	.release = signalfd_release,
	.anon_name = "[signalfd]",
};

struct file *signalfd_new(struct task *t, sigmask_t mask, uint32_t flags)
{
	AUTO_FREE struct signalfd *s = kalloc(sizeof *s);
	struct file *f = s ? file_new_anon(&t->caller, &signalfd_ops, 0600, O_RDWR | flags) : NULL;
	if (!f)
		return NULL;
	s->mask = mask & ~SIGNALS_UNBLOCKABLE;
	f->waiters = &t->kernel->signal_arrivals;
	f->data = steal(s);
	return f;
}

int signalfd_set_mask(struct file *f, sigmask_t mask)
{
	if (f->ops != &signalfd_ops)
		return -EINVAL;
	((struct signalfd *)f->data)->mask = mask & ~SIGNALS_UNBLOCKABLE;
	wait_wake(f->waiters, POLLIN);
	return 0;
}

static void *snapshot_signalfd(struct snapshot *s, void *object)
{
	struct file *f = object;
	sigmask_t mask = snap_number(s, "mask", ((struct signalfd *)f->data)->mask);
	return f ?: snapshot_made(s, signalfd_new(task_of(s->caller), mask, 0));
}

SNAPSHOT_TYPE(file, signalfd, &signalfd_ops, snapshot_signalfd);
