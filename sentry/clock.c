/* Resolves and reads the clocks that time and timer syscalls name. The wall clocks are the host's, since the
 * guest reads them through the host's vDSO. */
#include "sentry/clock.h"

#include "sentry/cpu_time.h"

enum { CPU_CLOCK_USER = 1, CPU_CLOCK_KINDS = 3 };

static int open_cpu_clock(struct task *t, clockid_t id, struct guest_clock *out)
{
	pid_t nr = ~(id >> CPU_CLOCK_ID_SHIFT);
	bool of_thread = id & CPU_CLOCK_OF_THREAD;
	struct task *target = task_or_self(t, nr);
	if ((id & CPU_CLOCK_KIND_MASK) >= CPU_CLOCK_KINDS || !target)
		return -EINVAL;
	if (of_thread ? target->process != t->process : target != t && target != target->process->leader)
		return -EINVAL;
	*out = (struct guest_clock){ .kind = of_thread ? CLOCK_OF_THREAD : CLOCK_OF_PROCESS,
				     .task = task_get(target),
				     .user_only = (id & CPU_CLOCK_KIND_MASK) == CPU_CLOCK_USER };
	return 0;
}

int guest_clock_open(struct task *t, clockid_t id, struct guest_clock *out)
{
	switch (id) {
	case CLOCK_PROCESS_CPUTIME_ID:
		return open_cpu_clock(t, process_cpu_clock(0), out);
	case CLOCK_THREAD_CPUTIME_ID:
		return open_cpu_clock(t, thread_cpu_clock(0), out);
	case CLOCK_REALTIME_ALARM:
		id = CLOCK_REALTIME;
		break;
	case CLOCK_BOOTTIME_ALARM:
		id = CLOCK_BOOTTIME;
		break;
	default:
		if (id < 0)
			return open_cpu_clock(t, id, out);
		if (id > CLOCK_BOOTTIME && id != CLOCK_TAI)
			return -EINVAL;
	}
	*out = (struct guest_clock){ .kind = CLOCK_OF_HOST, .host = id };
	return 0;
}

int guest_clock_open_for_timer(struct task *t, clockid_t id, struct guest_clock *out)
{
	if (id == CLOCK_MONOTONIC_RAW || id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE)
		return -EOPNOTSUPP;
	if ((id == CLOCK_REALTIME_ALARM || id == CLOCK_BOOTTIME_ALARM) &&
	    !capable(t->caller.cred, CAP_WAKE_ALARM))
		return -EPERM;
	return guest_clock_open(t, id, out);
}

void guest_clock_close(struct guest_clock *clock)
{
	task_put(steal(clock->task));
}

uint64_t guest_clock_read(const struct guest_clock *clock)
{
	if (clock->kind == CLOCK_OF_HOST)
		return clock_now(clock->host);
	bool user_only = clock->user_only; /* the clock may be freed while the lock is dropped */
	struct cpu_time time = clock->kind == CLOCK_OF_THREAD ? task_cpu_time(clock->task)
							      : process_cpu_time(clock->task->process);
	return user_only ? time.user_ns : cpu_time_total(time);
}

uint64_t guest_clock_deadline(const struct guest_clock *clock, uint64_t left_ns)
{
	if (clock->kind == CLOCK_OF_HOST)
		return deadline_after(left_ns);
	/* CPU time passes no faster than once on each processor. */
	uint64_t speed = clock->kind == CLOCK_OF_PROCESS ? CPU_COUNT(&clock->task->kernel->config.cpus) : 1;
	return deadline_after(MAX(left_ns / speed, NS_PER_MS));
}
