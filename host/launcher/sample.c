/* Adds up the memory and CPU time of a sandbox's processes, for the limit monitor. */
#include "host/launcher/sample.h"

#include <stdlib.h>

#include "host/launcher/launcher.h"
#include "host/proc.h"

enum { KIB = 1024, STAT_CUTIME_FIELD = 16, NS_PER_TICK = NS_PER_SEC / 100 };

/* Returns the size by which it competes to be killed, which has the shared memory that it maps too. */
static uint64_t add_process(struct sample *sum, pid_t pid, bool exact)
{
	struct file_text status = proc_text_of(pid, "status");
	uint64_t own_kib = proc_field(&status, "\nRssAnon:") + proc_field(&status, "\nVmSwap:");
	if (exact) {
		struct file_text shares = proc_text_of(pid, "smaps_rollup");
		if (strstr(shares.text, "\nPss_Anon:"))
			own_kib = proc_field(&shares, "\nPss_Anon:") + proc_field(&shares, "\nSwapPss:");
	}
	own_kib += proc_field(&status, "\nVmPTE:");
	sum->memory_bytes += own_kib * KIB;
	sum->cpu_ns += clock_now(process_cpu_clock(pid));
	return (own_kib + proc_field(&status, "\nRssShmem:")) * KIB;
}

static uint64_t reaped_cpu_ns(pid_t parent)
{
	struct file_text stat = proc_text_of(parent, "stat");
	char *at;
	uint64_t user_ticks = strtoull(proc_stat_field(&stat, STAT_CUTIME_FIELD), &at, 10);
	return (user_ticks + strtoull(at, NULL, 10)) * NS_PER_TICK;
}

struct sample sample_take(struct launcher *l, bool exact)
{
	/* The dead come first, so that a stub which dies meanwhile is not counted twice. */
	struct sample sum = { .cpu_ns = reaped_cpu_ns(l->sentry) };
	add_process(&sum, l->sentry, false);
	size_t count;
	pid_t *stubs = proc_children_of(l->sentry, &count);
	uint64_t largest_bytes = 0;
	while (count--) { /* of two that are as large, the newer counts */
		uint64_t bytes = add_process(&sum, stubs[count], exact);
		if (bytes > largest_bytes) {
			sum.largest = stubs[count];
			largest_bytes = bytes;
		}
	}
	free(stubs);
	return sum;
}

bool sample_holds_memory(pid_t pid)
{
	return strstr(proc_text_of(pid, "status").text, "\nRssAnon:");
}
