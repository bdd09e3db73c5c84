/* The processor, as CPUID describes it to any program. Each of the guest's CPUs is a core of one package. */
#pragma once

#include "common/buffer.h"
#include "sentry/sched.h"

struct cpu_cache {
	const char *type; /* "Data", "Instruction" or "Unified" */
	uint32_t level, line_bytes, partitions, ways, sets;
	uint64_t bytes;
};

/* False past the last. */
bool cpu_cache_at(uint32_t index, struct cpu_cache *out);

void cpuinfo_print(const cpu_set_t *cpus, struct buffer *out);
