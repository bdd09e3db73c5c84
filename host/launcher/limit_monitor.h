/* Holds a sandbox to its limits on memory and CPU: with cgroups where it can have them, and otherwise by
 * acting on the samples that the kernel's watchdog asks for. */
#pragma once

#include <sys/resource.h>

#include "common/loop.h"
#include "host/config/limits.h"
#include "host/helpers/cgroup_cleaner.h"

struct launcher;

/* What a sandbox has used, and what came of its limits. */
struct consumption {
	uint64_t wall_ns, cpu_ns, peak_memory_bytes;
	unsigned limits_hit; /* a bit for each enum limit */
	bool by_cgroup[CONTROLLER_COUNT];
};

struct limit_monitor {
	struct cgroup groups[CONTROLLER_COUNT];
	struct helper_process cleaner;
	uint64_t started_ns, sampled_ns, interval_ns;
	int64_t cpu_debt_ns; /* how far it is ahead of its share */
	struct timer pause;
	bool files_fill_memory; /* as the sentry last said */
	pid_t victim;
	int64_t oom_kills;
	unsigned limits_named;	    /* a bit for each that the user has been told of */
	struct rusage sentry_usage; /* from wait4 */
};

/* The time from a sandbox's start to its first sample. */
uint64_t limit_monitor_first_interval(const struct limits *limits);

/* Before the sentry's fork: makes the cgroups. */
int limit_monitor_prepare(struct launcher *l);

/* The first step after that fork, in the launcher and in the sentry. The sentry's puts it under the limits.
 */
void limit_monitor_forked(struct launcher *l);
int limit_monitor_enter(const struct launcher *l);

/* Says so if the host has killed a process for the limit on memory. Each sample does this too. */
void limit_monitor_check_cgroup(struct launcher *l);

/* Once the sandbox is gone. It may amend the outcome. */
void limit_monitor_finish(struct launcher *l);

/* Whether the sandbox was ended for the sake of a limit, which has been named on stderr. */
static inline bool consumption_was_fatal(const struct consumption *used)
{
	return used->limits_hit & (1U << LIMIT_CPU_TIME | 1U << LIMIT_OUTPUT);
}
