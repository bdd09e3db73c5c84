/* What a task has asked of the scheduler. The host schedules guest threads, and the sentry has no call that
 * would pass these wishes on. */
#pragma once

#include <sched.h>

#include "common/types.h"

enum { NICE_MIN = -20, NICE_MAX = 19, REALTIME_PRIORITY_MAX = 99, ROUND_ROBIN_SLICE_MS = 100 };

struct sched {
	int nice;
	int policy, priority; /* the priority is 0 unless the policy is a real-time one */
	bool reset_on_fork;
	uint64_t runtime_ns, deadline_ns, period_ns; /* of SCHED_DEADLINE */
	int ioprio;
	uint64_t io_context; /* the same for the tasks that share `ioprio`; 0 until one is set */
	uint64_t timer_slack_ns, default_timer_slack_ns;
	cpu_set_t affinity;
	bool no_huge_pages;
};

static inline bool policy_realtime(int policy)
{
	return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* The first CPU of the set from `cpu` on, or -1; and a number above them all. */
int cpu_set_next(const cpu_set_t *set, int cpu);
int cpu_set_span(const cpu_set_t *set);

struct sched sched_initial(const cpu_set_t *cpus);
struct sched sched_for_child(const struct sched *parent);

/* The CPU that the task is said to be on: one that its affinity allows. */
int sched_cpu(const struct sched *s, pid_t tid);
