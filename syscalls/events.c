/* The syscalls of epoll, eventfd and timerfd, whose files are implemented in fs/. */
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "fs/epoll.h"
#include "fs/eventfd.h"
#include "fs/timerfd.h"
#include "net/broker/broker.h"
#include "sentry/cache/sockets.h"
#include "sentry/mm.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"

static long install_epoll(struct task *t, int flags)
{
	if (report_unknown_flags(t, flags, EPOLL_CLOEXEC))
		return -EINVAL;
	AUTO(file) f = epoll_new(&t->caller);
	return f ? fd_install(t, f, flags & EPOLL_CLOEXEC) : -ENOMEM;
}

long sys_epoll_create(struct task *t, const struct sysargs *a)
{
	return arg_int(a, 0) > 0 ? install_epoll(t, 0) : -EINVAL;
}

long sys_epoll_create1(struct task *t, const struct sysargs *a)
{
	return install_epoll(t, arg_int(a, 0));
}

long sys_epoll_ctl(struct task *t, const struct sysargs *a)
{
	int op = arg_int(a, 1), fd = arg_int(a, 2);
	struct epoll_event event = { 0 };
	if (op != EPOLL_CTL_DEL && copy_in(t, &event, arg_addr(a, 3), sizeof event))
		return -EFAULT;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	AUTO(file) target = fd_get(t, fd);
	return f && target ? epoll_control(&t->caller, f, op, fd, target, event) : -EBADF;
}

static long wait_for_events(struct task *t, const struct sysargs *a, uint64_t timeout_ns)
{
	const size_t event_size = sizeof(struct epoll_event);
	int max = arg_int(a, 2);
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	AUTO_IOV iov = { 0 };
	if (!f)
		return -EBADF;
	if (max <= 0 || (size_t)max > INT_MAX / event_size)
		return -EINVAL;
	if (iov_single(&iov, arg_addr(a, 1), max * event_size))
		return -EFAULT;
	if (!file_is_epoll(f))
		return -EINVAL;

	uint64_t deadline = timeout_ns ? caller_deadline(&t->caller, timeout_ns) : 0;
	if (t->ns.net->broker)
		broker_poll(&t->caller, t->ns.net->broker, f, lent_sockets_busy(t), timeout_ns);
	for (;;) {
		int bound = epoll_await(&t->caller, f, deadline);
		if (bound <= 0)
			return bound;
		/* An edge that was collected cannot be put back, so collect only what can be written. */
		int room = (int)(iov_span(t, &iov, MIN(bound, max) * event_size, PROT_WRITE) / event_size);
		BOUNCE(space);
		struct epoll_event *events = bounce_reserve(&space, room * (event_size + sizeof(int)));
		if (!events || !room)
			return events ? -EFAULT : -ENOMEM;
		int *fds = (int *)((char *)events + room * event_size);
		int count = epoll_collect(&t->caller, f, events, fds, room);
		for (int i = 0; i < count; i++)
			lent_sockets_expect(t, fds[i]);
		if (count) /* or else a host descriptor has just stopped being ready */
			return copy_out(t, arg_addr(a, 1), events, count * event_size) ?: count;
	}
}

long sys_epoll_wait(struct task *t, const struct sysargs *a)
{
	int timeout_ms = arg_int(a, 3);
	return wait_for_events(t, a, timeout_ms < 0 ? FOREVER : timeout_ms * NS_PER_MS);
}

long sys_epoll_pwait(struct task *t, const struct sysargs *a)
{
	return signal_mask_for_call(t, arg_addr(a, 4), arg_ulong(a, 5)) ?: sys_epoll_wait(t, a);
}

long sys_epoll_pwait2(struct task *t, const struct sysargs *a)
{
	uint64_t timeout_ns;
	int err = copy_timeout_in(t, &timeout_ns, arg_addr(a, 3));
	err = err ?: signal_mask_for_call(t, arg_addr(a, 4), arg_ulong(a, 5));
	return err ?: wait_for_events(t, a, timeout_ns);
}

static long install_eventfd(struct task *t, uint32_t count, int flags)
{
	if (report_unknown_flags(t, flags, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE))
		return -EINVAL;
	AUTO(file) f = eventfd_new(&t->caller, count, flags);
	return f ? fd_install(t, f, flags & EFD_CLOEXEC) : -ENOMEM;
}

long sys_eventfd(struct task *t, const struct sysargs *a)
{
	return install_eventfd(t, arg_uint(a, 0), 0);
}

long sys_eventfd2(struct task *t, const struct sysargs *a)
{
	return install_eventfd(t, arg_uint(a, 0), arg_int(a, 1));
}

long sys_timerfd_create(struct task *t, const struct sysargs *a)
{
	int flags = arg_int(a, 1);
	if (report_unknown_flags(t, flags, TFD_CLOEXEC | TFD_NONBLOCK))
		return -EINVAL;
	AUTO(file) f = NULL;
	return timerfd_new(&t->caller, arg_int(a, 0), flags & TFD_NONBLOCK, &f)
		       ?: fd_install(t, f, flags & TFD_CLOEXEC);
}

long sys_timerfd_settime(struct task *t, const struct sysargs *a)
{
	int flags = arg_int(a, 1);
	struct itimerspec want, old;
	/* Linux looks at the descriptor last. */
	if (copy_in(t, &want, arg_addr(a, 2), sizeof want))
		return -EFAULT;
	if (report_unknown_flags(t, flags, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET) ||
	    !timespec_valid(want.it_value) || !timespec_valid(want.it_interval))
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	int err = timerfd_arm(f, flags, &want, &old);
	return err ?: copy_out_optional(t, arg_addr(a, 3), &old, sizeof old);
}

long sys_timerfd_gettime(struct task *t, const struct sysargs *a)
{
	struct itimerspec now;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	return timerfd_get(f, &now) ?: copy_out(t, arg_addr(a, 1), &now, sizeof now);
}
