/* Time as nanoseconds. A deadline is a time on the monotonic clock. */
#pragma once

#include <sys/time.h>
#include <time.h>

#include "common/types.h"
#include "hostfilter/host.h"

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_SEC 1000000000ULL
#define FOREVER ((uint64_t)INT64_MAX) /* sums and conversions stop here */

static inline uint64_t ns_add(uint64_t a, uint64_t b)
{
	return a >= FOREVER || b >= FOREVER - a ? FOREVER : a + b;
}

static inline uint64_t ns_until(uint64_t deadline, uint64_t now)
{
	return deadline > now ? deadline - now : 0;
}

static inline bool timespec_valid(struct timespec ts)
{
	return ts.tv_sec >= 0 && (uint64_t)ts.tv_nsec < NS_PER_SEC;
}

static inline bool timeval_valid(struct timeval tv)
{
	return tv.tv_sec >= 0 && (uint64_t)tv.tv_usec < NS_PER_SEC / NS_PER_US;
}

static inline uint64_t timespec_to_ns(struct timespec ts)
{
	return (uint64_t)ts.tv_sec >= FOREVER / NS_PER_SEC ? FOREVER : ts.tv_sec * NS_PER_SEC + ts.tv_nsec;
}

static inline uint64_t timeval_to_ns(struct timeval tv)
{
	return timespec_to_ns((struct timespec){ tv.tv_sec, tv.tv_usec * (long)NS_PER_US });
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
	return (struct timespec){ ns / NS_PER_SEC, ns % NS_PER_SEC };
}

static inline struct timeval timeval_from_ns(uint64_t ns)
{
	return (struct timeval){ ns / NS_PER_SEC, ns % NS_PER_SEC / NS_PER_US };
}

/* What is added to each of the host's clocks, so that none goes back after a restore on another boot. */
enum { CLOCK_OFFSET_COUNT = CLOCK_BOOTTIME_ALARM + 1 };
extern uint64_t clock_offsets[CLOCK_OFFSET_COUNT];

/* Reads one of the host's clocks, which are the guest's too. One that is gone reads 0. */
static inline uint64_t clock_now(clockid_t clock)
{
	struct timespec now = { 0 };
	host_clock_gettime(clock, &now);
	return timespec_to_ns(now) + ((unsigned)clock < CLOCK_OFFSET_COUNT ? clock_offsets[clock] : 0);
}

static inline uint64_t monotonic_now(void)
{
	return clock_now(CLOCK_MONOTONIC);
}

static inline uint64_t deadline_after(uint64_t timeout_ns)
{
	return timeout_ns >= FOREVER ? FOREVER : ns_add(monotonic_now(), timeout_ns);
}

/* The deadline at which a wall clock, left alone, will read `when_ns`. */
static inline uint64_t deadline_at(clockid_t clock, uint64_t when_ns)
{
	return clock == CLOCK_MONOTONIC ? when_ns : deadline_after(ns_until(when_ns, clock_now(clock)));
}

/* Linux spells the CPU clock of a process or a thread as a negative clock id. */
enum { CPU_CLOCK_SCHED = 2, CPU_CLOCK_KIND_MASK = 3, CPU_CLOCK_OF_THREAD = 4, CPU_CLOCK_ID_SHIFT = 3 };

static inline clockid_t process_cpu_clock(pid_t pid)
{
	return (clockid_t)(~(uint32_t)pid << CPU_CLOCK_ID_SHIFT | CPU_CLOCK_SCHED);
}

static inline clockid_t thread_cpu_clock(pid_t tid)
{
	return process_cpu_clock(tid) | CPU_CLOCK_OF_THREAD;
}
