/* Parses the options that set limits, fills in the defaults, and tells the user which limit was hit. */
#include "host/config/limits.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include "common/clock.h"
#include "host/cgroup/cgroup.h"
#include "host/config/duration.h"
#include "host/config/size.h"
#include "host/error.h"

enum { MEMORY_BYTES_MIN = 8 << 20, DISK_BYTES_MIN = 64 << 10, PIDS_MAX = 4 << 20 };
enum { CPU_QUOTA_US_MIN = 1000 }; /* the least that a cgroup takes */

static uint64_t take_size(const char *option, const char *value, uint64_t least)
{
	uint64_t bytes = 0;
	if (!size_parse(value, &bytes))
		error_set("--%s \"%s\" is not a size; write it like 512M, 512MiB or 1.5G", option, value);
	else if (bytes < least)
		error_set("--%s \"%s\" is too little: the least is %s; give a unit, as in 512M", option,
			  value, size_text(least));
	return bytes;
}

/* 0 unless `value` is all `digits`, and no more than `most`. */
static double take_number(const char *value, const char *digits, double most)
{
	char *end;
	double number = strtod(value, &end);
	return *end || value[strspn(value, digits)] || number > most ? 0 : number;
}

int limits_set(struct limits *limits, const char *name, const char *value)
{
	if (!strcmp(name, "memory")) {
		limits->memory_bytes = page_down(take_size(name, value, MEMORY_BYTES_MIN));
		limits->memory_was_set = true;
	} else if (!strcmp(name, "disk")) {
		limits->disk_bytes = take_size(name, value, DISK_BYTES_MIN);
	} else if (!strcmp(name, "max-output")) {
		limits->output_bytes = take_size(name, value, 1);
	} else if (!strcmp(name, "pids")) {
		limits->pids = (uint64_t)take_number(value, "0123456789", PIDS_MAX);
		if (!limits->pids)
			error_set("--pids \"%s\" is not a number of tasks; write one from 1 to %d", value,
				  PIDS_MAX);
	} else if (!strcmp(name, "cpus")) {
		double cpus = take_number(value, "0123456789.", CPU_SETSIZE);
		limits->cpu_quota_us = ((uint64_t)(cpus * CPU_PERIOD_US * 2) + 1) / 2;
		if (limits->cpu_quota_us < CPU_QUOTA_US_MIN)
			error_set(
				"--cpus \"%s\" is not a number of CPUs from 0.01 up; write it like 2 or 1.5",
				value);
	} else if (!duration_parse(value, &limits->cpu_time_ns) || !limits->cpu_time_ns) {
		error_set("--cpu-time \"%s\" is not a duration above zero; write it like 500ms, 10s or 2m",
			  value);
	}
	return error_status();
}

void limits_complete(struct limits *limits, bool show_callers_quota)
{
	if (!limits->memory_bytes) {
		struct sysinfo host;
		sysinfo(&host);
		uint64_t available = MIN((uint64_t)host.totalram * host.mem_unit, cgroup_own_memory_limit());
		/* Whoever asks for a disk means to be able to fill it, even if it is in memory. */
		limits->memory_bytes =
			page_down(MIN(DEFAULT_MEMORY_BYTES + limits->disk_bytes, available / 2));
	}
	limits->disk_bytes = limits->disk_bytes ?: DEFAULT_DISK_BYTES;
	limits->pids = limits->pids ?: DEFAULT_PIDS;
	cpu_set_t cpus;
	limits->cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus);
	if (limits->cpu_quota_us)
		limits->cpu_count = MIN(limits->cpu_count, (int)howmany(limits->cpu_quota_us, CPU_PERIOD_US));
	limits->shown_quota_us = limits->cpu_quota_us;
	uint64_t callers_us = show_callers_quota ? cgroup_own_cpu_quota() : UINT64_MAX;
	if (callers_us < (limits->cpu_quota_us ?: UINT64_MAX))
		limits->shown_quota_us = callers_us;
}

const char *limit_name(enum limit limit)
{
	static const char *const names[LIMIT_COUNT] = { "memory", "pids", "cpu-time", "disk", "output" };
	return names[limit];
}

static void say_disk_full(const struct limits *limits, bool in_memory)
{
	if (!in_memory)
		say("the disk limit of %s was hit; raise --disk", size_text(limits->disk_bytes));
	else if (limits->has_disk)
		say("files have filled their %s of memory, because they are in /dev/shm or a tmpfs mount, or "
		    "the "
		    "host's disk is full; raise --memory",
		    size_text(file_memory_bytes(limits)));
	else
		say("files have filled their %s of memory, and no directory on a disk was found for them; "
		    "raise "
		    "--memory, or name one with --disk-dir",
		    size_text(file_memory_bytes(limits)));
}

void limits_say_hit(const struct limits *limits, enum limit limit, bool by_cgroup, bool in_memory)
{
	if (limit == LIMIT_MEMORY)
		say("the memory limit of %s was hit%s, and the largest process was killed; raise --memory",
		    size_text(limits->memory_bytes), by_cgroup ? "" : " (best effort: no cgroup)");
	else if (limit == LIMIT_PIDS)
		say("the limit of %lu processes and threads was hit; raise --pids", limits->pids);
	else if (limit == LIMIT_CPU_TIME)
		say("killed after %gs of CPU time; raise --cpu-time",
		    (double)limits->cpu_time_ns / NS_PER_SEC);
	else if (limit == LIMIT_OUTPUT)
		say("killed after %s of output; raise --max-output", size_text(limits->output_bytes));
	else
		say_disk_full(limits, in_memory);
}
