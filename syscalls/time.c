/* Clocks, sleeps, timers and CPU usage. */
#include <sys/times.h>

#include "sentry/cpu_time.h"
#include "sentry/timers.h"
#include "sentry/usage.h"
#include "syscalls/syscalls.h"

long sys_time(struct task *t, const struct sysargs *a)
{
	time_t now = (time_t)(clock_now(CLOCK_REALTIME) / NS_PER_SEC);
	return copy_out_optional(t, arg_addr(a, 0), &now, sizeof now) ?: now;
}

long sys_gettimeofday(struct task *t, const struct sysargs *a)
{
	struct timeval now = timeval_from_ns(clock_now(CLOCK_REALTIME));
	struct timezone zone = { 0 };
	return copy_out_optional(t, arg_addr(a, 0), &now, sizeof now)
		       ?: copy_out_optional(t, arg_addr(a, 1), &zone, sizeof zone);
}

long sys_clock_gettime(struct task *t, const struct sysargs *a)
{
	AUTO_CLOCK clock = { 0 };
	if (guest_clock_open(t, arg_int(a, 0), &clock))
		return -EINVAL;
	struct timespec now = timespec_from_ns(guest_clock_read(&clock));
	return copy_out(t, arg_addr(a, 1), &now, sizeof now);
}

long sys_clock_getres(struct task *t, const struct sysargs *a)
{
	AUTO_CLOCK clock = { 0 };
	struct timespec resolution = { .tv_nsec = 1 };
	if (guest_clock_open(t, arg_int(a, 0), &clock))
		return -EINVAL;
	if (clock.host == CLOCK_REALTIME_COARSE || clock.host == CLOCK_MONOTONIC_COARSE)
		resolution = t->kernel->coarse_resolution;
	return copy_out_optional(t, arg_addr(a, 1), &resolution, sizeof resolution);
}

/* Sleeps until the clock reads `until`. Returns 0, or -EINTR with the time that was left. */
static int sleep_until(struct task *t, const struct guest_clock *clock, uint64_t until, uint64_t *left)
{
	while ((*left = ns_until(until, guest_clock_read(clock))))
		if (caller_sleep(&t->caller, guest_clock_deadline(clock, *left)) == -EINTR)
			return -EINTR;
	return 0;
}

static long sleep_on_clock(struct task *t, clockid_t id, bool absolute, gaddr_t request, gaddr_t remainder)
{
	AUTO_CLOCK clock = { 0 };
	uint64_t ns, left;
	if (id == CLOCK_THREAD_CPUTIME_ID)
		return -EOPNOTSUPP;
	int err = guest_clock_open_for_timer(t, id, &clock) ?: copy_timespec_in(t, &ns, request);
	if (err || (clock.kind == CLOCK_OF_THREAD && clock.task == t))
		return err ?: -EINVAL;
	if (absolute)
		return sleep_until(t, &clock, ns, &left) ? -ERESTARTNOHAND : 0;
	if (clock.kind == CLOCK_OF_HOST)
		clock.host = CLOCK_MONOTONIC;
	if (!t->restart.resumed)
		t->restart.deadline = ns_add(guest_clock_read(&clock), ns);
	if (!sleep_until(t, &clock, t->restart.deadline, &left))
		return 0;
	struct timespec rest = timespec_from_ns(left);
	return copy_out_optional(t, remainder, &rest, sizeof rest) ?: -ERESTART_RESTARTBLOCK;
}

long sys_nanosleep(struct task *t, const struct sysargs *a)
{
	return sleep_on_clock(t, CLOCK_MONOTONIC, false, arg_addr(a, 0), arg_addr(a, 1));
}

long sys_clock_nanosleep(struct task *t, const struct sysargs *a)
{
	return sleep_on_clock(t, arg_int(a, 0), arg_int(a, 1) & TIMER_ABSTIME, arg_addr(a, 2),
			      arg_addr(a, 3));
}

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

long sys_times(struct task *t, const struct sysargs *a)
{
	struct cpu_time own = process_cpu_time(t->process), children = t->process->children_time;
	struct tms out = { ns_to_ticks(own.user_ns), ns_to_ticks(own.system_ns),
			   ns_to_ticks(children.user_ns), ns_to_ticks(children.system_ns) };
	return copy_out_optional(t, arg_addr(a, 0), &out, sizeof out) ?: ns_to_ticks(monotonic_now());
}

/* Asking the host is slow, and some programs call getrusage in a loop for the times alone. */
static uint64_t peak_resident_bytes(struct task *t)
{
	struct process *p = t->process;
	if (monotonic_now() >= p->peak_resident_stale_ns) {
		struct resident now = task_resident(t);
		p->peak_resident_bytes = MAX(p->peak_resident_bytes, now.anon_bytes + now.file_bytes);
		p->peak_resident_stale_ns = deadline_after(2 * NS_PER_MS);
	}
	return p->peak_resident_bytes;
}

long sys_getrusage(struct task *t, const struct sysargs *a)
{
	struct cpu_time time;
	switch (arg_int(a, 0)) {
	case RUSAGE_SELF:
		time = process_cpu_time(t->process);
		break;
	case RUSAGE_THREAD:
		time = task_cpu_time(t);
		break;
	case RUSAGE_CHILDREN:
		time = t->process->children_time;
		break;
	default:
		return -EINVAL;
	}
	struct rusage usage = cpu_time_to_rusage(time);
	if (arg_int(a, 0) != RUSAGE_CHILDREN)
		usage.ru_maxrss = (long)(peak_resident_bytes(t) / 1024);
	return copy_out(t, arg_addr(a, 1), &usage, sizeof usage);
}
