/* Decodes the syscalls of POSIX message queues for sentry/ipc. */
#include "sentry/ipc/mqueue.h"

#include <limits.h>

#include "net/netlink/netlink.h"
#include "syscalls/syscalls.h"

long sys_mq_open(struct task *t, const struct sysargs *a)
{
	gaddr_t attr_addr = arg_addr(a, 3);
	struct mq_attr attr;
	char name[PATH_MAX];
	if (attr_addr.raw && copy_in(t, &attr, attr_addr, sizeof attr))
		return -EFAULT;
	ssize_t length = copy_string_in(t, name, arg_addr(a, 0), sizeof name);
	if (length <= 0)
		return length ?: -ENOENT;
	int fd = fd_table_reserve(&t->caller, t->files, 0);
	if (fd < 0)
		return fd;
	AUTO(file) f = NULL;
	int err = mqueue_open(t, name, arg_uint(a, 1), arg_uint(a, 2), attr_addr.raw ? &attr : NULL, &f);
	fd_table_fill(t->files, fd, f, true);
	return err ?: fd;
}

long sys_mq_unlink(struct task *t, const struct sysargs *a)
{
	char name[PATH_MAX];
	ssize_t length = copy_string_in(t, name, arg_addr(a, 0), sizeof name);
	return length <= 0 ? length ?: -ENOENT : mqueue_unlink(t, name);
}

long sys_mq_timedsend(struct task *t, const struct sysargs *a)
{
	uint64_t deadline;
	int err = copy_deadline_in(t, &deadline, CLOCK_REALTIME, arg_addr(a, 4));
	if (err || arg_uint(a, 3) >= MQ_PRIO_MAX)
		return err ?: -EINVAL;
	AUTO(file) f = mqueue_get(t, arg_int(a, 0));
	return f ? mqueue_send(t, f, arg_addr(a, 1), arg_ulong(a, 2), arg_uint(a, 3), deadline) : -EBADF;
}

long sys_mq_timedreceive(struct task *t, const struct sysargs *a)
{
	uint64_t deadline;
	int err = copy_deadline_in(t, &deadline, CLOCK_REALTIME, arg_addr(a, 4));
	if (err)
		return err;
	AUTO(file) f = mqueue_get(t, arg_int(a, 0));
	return f ? mqueue_receive(t, f, arg_addr(a, 1), arg_ulong(a, 2), arg_addr(a, 3), deadline) : -EBADF;
}

/* For SIGEV_THREAD, the value is the cookie's address and the signal is the socket's descriptor. */
static int find_listener(struct task *t, struct mqueue_notice *notice)
{
	if (copy_in(t, notice->cookie, gaddr((uintptr_t)notice->value.sival_ptr), sizeof notice->cookie))
		return -EFAULT;
	AUTO(file) f = fd_get(t, notice->signo);
	if (!f)
		return -EBADF;
	const struct socket *s = socket_of(f);
	if (!s || s->family != AF_NETLINK)
		return s ? -EINVAL : -ENOTSOCK;
	if (datagram_queue_full(s, &container_of(s, struct netlink_socket, socket)->replies))
		return -EAGAIN;
	notice->socket = steal(f);
	return 0;
}

/* On success, the socket is the caller's to put. */
static int copy_notice_in(struct task *t, gaddr_t addr, struct mqueue_notice *notice)
{
	struct sigevent event;
	if (copy_in(t, &event, addr, sizeof event))
		return -EFAULT;
	*notice = (struct mqueue_notice){ event.sigev_notify, event.sigev_signo, event.sigev_value };
	switch (notice->method) {
	case SIGEV_NONE:
		return 0;
	case SIGEV_SIGNAL:
		return notice->signo >= 0 && notice->signo <= SIGNAL_MAX ? 0 : -EINVAL;
	case SIGEV_THREAD:
		return find_listener(t, notice);
	default:
		report_unsupported(t, "notification", (uint32_t)notice->method);
		return -EINVAL;
	}
}

long sys_mq_notify(struct task *t, const struct sysargs *a)
{
	struct mqueue_notice notice = { 0 };
	gaddr_t event_addr = arg_addr(a, 1);
	int err = event_addr.raw ? copy_notice_in(t, event_addr, &notice) : 0;
	if (err)
		return err;
	AUTO(file) socket = notice.socket;
	AUTO(file) f = mqueue_get(t, arg_int(a, 0));
	return f ? mqueue_notify(t, f, event_addr.raw ? &notice : NULL) : -EBADF;
}

long sys_mq_getsetattr(struct task *t, const struct sysargs *a)
{
	gaddr_t new_addr = arg_addr(a, 1), old_addr = arg_addr(a, 2);
	struct mq_attr new = { 0 };
	if (new_addr.raw && copy_in(t, &new, new_addr, sizeof new))
		return -EFAULT;
	if (report_unknown_flags(t, new.mq_flags, O_NONBLOCK))
		return -EINVAL;
	AUTO(file) f = mqueue_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	struct mq_attr old = mqueue_attributes(f);
	if (new_addr.raw)
		f->flags = (f->flags & ~O_NONBLOCK) | new.mq_flags;
	return copy_out_optional(t, old_addr, &old, sizeof old);
}
