/* The syscalls of the timers that send signals: alarm, setitimer and the timer_* family. */
#include "sentry/timers.h"
#include "syscalls/syscalls.h"

long sys_alarm(struct task *t, const struct sysargs *a)
{
	struct timer_setting old = { 0 }, want = { .value_ns = arg_uint(a, 0) * NS_PER_SEC };
	process_timer_set(t, ITIMER_ID(ITIMER_REAL), want, false, &old);
	return old.value_ns ? (long)MAX((old.value_ns + NS_PER_SEC / 2) / NS_PER_SEC, 1) : 0;
}

static struct itimerval to_itimerval(struct timer_setting s)
{
	return (struct itimerval){ timeval_from_ns(s.interval_ns),
				   timeval_from_ns(s.value_ns ? MAX(s.value_ns, NS_PER_US) : 0) };
}

long sys_getitimer(struct task *t, const struct sysargs *a)
{
	struct timer_setting now;
	if (arg_uint(a, 0) > ITIMER_PROF || process_timer_get(t, ITIMER_ID(arg_int(a, 0)), &now))
		return -EINVAL;
	struct itimerval out = to_itimerval(now);
	return copy_out(t, arg_addr(a, 1), &out, sizeof out);
}

long sys_setitimer(struct task *t, const struct sysargs *a)
{
	struct itimerval value = { 0 };
	if (arg_ulong(a, 1) && copy_in(t, &value, arg_addr(a, 1), sizeof value))
		return -EFAULT;
	if (!timeval_valid(value.it_value) || !timeval_valid(value.it_interval) ||
	    arg_uint(a, 0) > ITIMER_PROF)
		return -EINVAL;
	struct timer_setting old, want = { timeval_to_ns(value.it_value), timeval_to_ns(value.it_interval) };
	if (process_timer_set(t, ITIMER_ID(arg_int(a, 0)), want, false, &old))
		return -ENOMEM;
	value = to_itimerval(old);
	return copy_out_optional(t, arg_addr(a, 2), &value, sizeof value);
}

static int decode_event(struct task *t, const struct sigevent *in, struct timer_event *out)
{
	*out = (struct timer_event){ .value = (uint64_t)in->sigev_value.sival_ptr };
	if (in->sigev_notify == SIGEV_NONE)
		return 0;
	if (in->sigev_notify == SIGEV_THREAD_ID) {
		const struct task *target = task_find(t, in->_sigev_un._tid);
		if (!target || target->process != t->process)
			return -EINVAL;
		out->thread = target->caller.tid;
	} else if (in->sigev_notify != SIGEV_SIGNAL && in->sigev_notify != SIGEV_THREAD) {
		return -EINVAL;
	}
	out->signo = in->sigev_signo;
	return out->signo > 0 && out->signo <= SIGNAL_MAX ? 0 : -EINVAL;
}

long sys_timer_create(struct task *t, const struct sysargs *a)
{
	AUTO_CLOCK clock = { 0 };
	struct sigevent request;
	struct timer_event event = { .signo = SIGALRM, .value_is_id = true };
	if (arg_ulong(a, 1) && copy_in(t, &request, arg_addr(a, 1), sizeof request))
		return -EFAULT;
	int err = guest_clock_open_for_timer(t, arg_int(a, 0), &clock);
	if (!err && arg_ulong(a, 1))
		err = decode_event(t, &request, &event);
	int id = err ?: process_timer_create(t, &clock, &event);
	if (id < 0 || !copy_out(t, arg_addr(a, 2), &id, sizeof id))
		return MIN(id, 0);
	process_timer_delete(t, id);
	return -EFAULT;
}

static struct itimerspec to_itimerspec(struct timer_setting s)
{
	return (struct itimerspec){ timespec_from_ns(s.interval_ns), timespec_from_ns(s.value_ns) };
}

long sys_timer_settime(struct task *t, const struct sysargs *a)
{
	struct itimerspec value;
	if (!arg_ulong(a, 2))
		return -EINVAL;
	if (copy_in(t, &value, arg_addr(a, 2), sizeof value))
		return -EFAULT;
	if (!timespec_valid(value.it_value) || !timespec_valid(value.it_interval) || arg_int(a, 0) < 0)
		return -EINVAL;
	struct timer_setting old,
		want = { timespec_to_ns(value.it_value), timespec_to_ns(value.it_interval) };
	if (process_timer_set(t, arg_int(a, 0), want, arg_int(a, 1) & TIMER_ABSTIME, &old))
		return -EINVAL;
	value = to_itimerspec(old);
	return copy_out_optional(t, arg_addr(a, 3), &value, sizeof value);
}

long sys_timer_gettime(struct task *t, const struct sysargs *a)
{
	struct timer_setting now;
	if (arg_int(a, 0) < 0 || process_timer_get(t, arg_int(a, 0), &now))
		return -EINVAL;
	struct itimerspec out = to_itimerspec(now);
	return copy_out(t, arg_addr(a, 1), &out, sizeof out);
}

long sys_timer_getoverrun(struct task *t, const struct sysargs *a)
{
	return arg_int(a, 0) < 0 ? -EINVAL : process_timer_overrun(t, arg_int(a, 0));
}

long sys_timer_delete(struct task *t, const struct sysargs *a)
{
	return arg_int(a, 0) < 0 ? -EINVAL : process_timer_delete(t, arg_int(a, 0));
}
