/* What a sandbox may use. The kernel keeps some of these limits, and the launcher the rest. */
#pragma once

#include "common/types.h"

enum limit { LIMIT_MEMORY, LIMIT_PIDS, LIMIT_CPU_TIME, LIMIT_DISK, LIMIT_OUTPUT, LIMIT_COUNT };

/* Zero is no limit or, before limits_complete, the default. */
struct limits {
	uint64_t memory_bytes, pids, disk_bytes, output_bytes, cpu_time_ns;
	uint64_t cpu_quota_us;	 /* of each CPU_PERIOD_US */
	uint64_t shown_quota_us; /* the tighter of that and the caller's, which the host keeps by itself */
	int cpu_count;		 /* how many it can keep busy */
	bool memory_was_set;	 /* then it is worth the milliseconds that a cgroup takes */
	bool has_disk;		 /* files can move from memory to the host's disk */
	bool sample_often;	 /* for the sake of the peak in a report */
};

/* Files leave a quarter of the memory, so that a full disk is an error and not a death. */
static inline uint64_t file_memory_bytes(const struct limits *limits)
{
	return limits->memory_bytes / 4 * 3;
}
