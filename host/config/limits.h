/* What a sandbox may use, as the user has set it. */
#pragma once

#include "base/limits.h"
#include "sentry/kernel.h"

/* --help and docs/limits.md state these. */
#define DEFAULT_MEMORY_BYTES (4ULL << 30)
#define DEFAULT_DISK_BYTES (8ULL << 30)
enum { DEFAULT_PIDS = 2048 };

/* Zero is no limit or, before limits_complete, the default. */
struct limits {
	uint64_t memory_bytes, pids, disk_bytes, output_bytes, cpu_time_ns;
	uint64_t cpu_quota_us;	 /* of each CPU_PERIOD_US */
	uint64_t shown_quota_us; /* the tighter of that and the caller's, which the host keeps by itself */
	int cpu_count;		 /* how many it can keep busy */
	bool memory_was_set;	 /* then it is worth the milliseconds that a cgroup takes */
	bool sample_often;	 /* for the sake of the peak in a report */
};

/* Takes the value of the option called `name`: memory, disk, max-output, pids, cpus or cpu-time. */
int limits_set(struct limits *limits, const char *name, const char *value);

/* Fills in the defaults. An engine's containers have quotas of their own, and do not show the caller's. */
void limits_complete(struct limits *limits, bool show_callers_quota);

/* Fills in the parts of a kernel's configuration that follow from the limits. */
void limits_configure(const struct limits *limits, struct kernel_config *config);

/* As the report spells it. */
const char *limit_name(enum limit limit);

/* Says that a limit has been hit, and how to raise it. */
void limits_say_hit(const struct limits *limits, enum limit limit, bool by_cgroup);
