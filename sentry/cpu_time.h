/* The CPU time of tasks and processes, for clocks, rusage and /proc. What a stub uses counts as user time,
 * and what a task's worker uses as system time. */
#pragma once

#include "sentry/task.h"

/* A task's worker starts and stops counting for it. */
void cpu_time_start(struct task *t);
void cpu_time_stop(struct task *t);

/* Adds what its address space has used to the process's total, before the task leaves that space. */
void cpu_time_leave_mm(struct task *t);

static inline struct cpu_time cpu_time_add(struct cpu_time a, struct cpu_time b)
{
	return (struct cpu_time){ a.user_ns + b.user_ns, a.system_ns + b.system_ns };
}

static inline uint64_t cpu_time_total(struct cpu_time time)
{
	return time.user_ns + time.system_ns;
}

/* Linux's clock_t. */
static inline long ns_to_ticks(uint64_t ns)
{
	return (long)(ns / (NS_PER_SEC / 100));
}

static inline struct rusage cpu_time_to_rusage(struct cpu_time time)
{
	return (struct rusage){ .ru_utime = timeval_from_ns(time.user_ns),
				.ru_stime = timeval_from_ns(time.system_ns) };
}
