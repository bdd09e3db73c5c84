/* What the sandbox uses of the host's memory and CPUs. Each function may drop the kernel lock. */
#pragma once

#include "sentry/mm.h"
#include "sentry/task.h"

struct memory_usage {
	uint64_t total, free, anon, mapped, files, kernel,
		tables; /* in bytes. `files` is file data in memory. */
};

struct memory_usage memory_usage(struct kernel *k);

/* Of the processes that `ns` sees, and of all those that they have reaped. */
struct cpu_time namespace_cpu_time(const struct pid_ns *ns);

enum { LOAD_SHIFT = 16 };

/* Fixed-point, over 1, 5 and 15 minutes. An idle sandbox has no tick to sample its tasks by, so these are
 * averages of the CPU time that was used between one reading and the next. */
struct load {
	uint64_t averages[3];
};

struct load load_average(struct task *t);

/* Tasks that `ns` sees; and those of them that are running. Keeps the kernel lock. */
size_t count_tasks(const struct kernel *k, const struct pid_ns *ns, size_t *running);

/* The guest reads the host's clocks, so its system was booted when the host was. */
static inline uint64_t uptime_ns(void)
{
	return clock_now(CLOCK_BOOTTIME);
}

/* What turns a time on the monotonic clock into one since boot. It is rounded, so that it holds still. */
static inline uint64_t suspended_ns(void)
{
	uint64_t awake_ns = monotonic_now();
	return (uptime_ns() - awake_ns) / NS_PER_SEC * NS_PER_SEC;
}
