/* The syscalls that read clocks, sleep, and report CPU usage. */
#include <sys/times.h>

#include "sentry/clock.h"
#include "sentry/cpu_time.h"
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

long sys_times(struct task *t, const struct sysargs *a)
{
	struct cpu_time own = process_cpu_time(t->process), children = t->process->children_time;
	struct tms out = { ns_to_ticks(own.user_ns), ns_to_ticks(own.system_ns),
			   ns_to_ticks(children.user_ns), ns_to_ticks(children.system_ns) };
	return copy_out_optional(t, arg_addr(a, 0), &out, sizeof out) ?: ns_to_ticks(monotonic_now());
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
	struct paging paging =
		arg_int(a, 0) == RUSAGE_CHILDREN ? t->process->children_paging : paging_of_caller(t);
	if (arg_int(a, 0) == RUSAGE_THREAD)
		paging.sleeps = t->caller.sleeper.sleeps;
	paging_to_rusage(paging, &usage);
	return copy_out(t, arg_addr(a, 1), &usage, sizeof usage);
}
