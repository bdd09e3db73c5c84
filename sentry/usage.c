/* Measures resident memory, CPU time and load averages, for /proc and sysinfo. */
#include "sentry/usage.h"

#include "fs/vfs.h"
#include "sentry/cpu_time.h"

#define RESIDENT_FRESH_NS (200 * NS_PER_MS)
#define LOAD_STEP_NS (5 * NS_PER_SEC)

/* libc calls sysinfo for as little as a qsort, so the launcher's answer is kept for a moment, or for
 * longer if there are so many stubs that it was slow to come. */
struct memory_usage memory_usage(struct kernel *k)
{
	struct usage_history *history = &k->usage;
	uint64_t asked_ns = monotonic_now();
	if (asked_ns >= history->resident_expiry_ns) {
		struct resident resident = sandbox_resident(NULL);
		history->table_bytes = resident.table_bytes;
		history->anon_bytes = resident.anon_bytes;
		history->mapped_bytes = resident.file_bytes;
		history->resident_expiry_ns =
			deadline_after(MAX(RESIDENT_FRESH_NS, 10 * (monotonic_now() - asked_ns)));
	}
	struct memory_usage usage = { .total = k->config.memory_bytes,
				      .anon = history->anon_bytes,
				      .mapped = history->mapped_bytes,
				      .files = vfs_bytes_in_memory(k->vfs),
				      .kernel = heap_quota.used,
				      .tables = history->table_bytes };
	usage.free = usage.total - MIN(usage.total, usage.anon + usage.files + usage.kernel);
	return usage;
}

struct cpu_time namespace_cpu_time(const struct pid_ns *ns)
{
	struct cpu_time sum = { 0 };
	struct pid *pid;
	for (pid_t nr = 1; (pid = pid_find_from(ns, nr)); nr++) {
		nr = pid_nr(pid, ns);
		if (!pid->task || pid->task->process->pid != pid)
			continue;
		struct process *p = pid->task->process;
		sum = cpu_time_add(sum, cpu_time_add(process_cpu_time(p), p->children_time));
	}
	return sum;
}

static uint64_t fixed_power(uint64_t base, uint64_t exponent)
{
	uint64_t result = 1 << LOAD_SHIFT;
	for (; exponent; exponent /= 2, base = base * base >> LOAD_SHIFT)
		if (exponent % 2)
			result = result * base >> LOAD_SHIFT;
	return result;
}

struct load load_average(struct task *t)
{
	/* e^(-5/60), e^(-5/300) and e^(-5/900) */
	static const uint64_t decay_per_step[] = { 60296, 64453, 65173 };
	struct usage_history *history = &t->kernel->usage;
	uint64_t since = history->load_time_ns ?: t->kernel->boot_ns, now = monotonic_now();
	uint64_t steps = (now - since) / LOAD_STEP_NS;
	if (steps) {
		history->load_time_ns = now;
		uint64_t total_ns = cpu_time_total(namespace_cpu_time(t->caller.tid->numbers[0].ns));
		uint64_t busy = ns_until(total_ns, history->load_cpu_ns) / ((now - since) >> LOAD_SHIFT);
		history->load_cpu_ns = total_ns;
		for (size_t i = 0; i < ARRAY_SIZE(decay_per_step); i++) {
			uint64_t kept = fixed_power(decay_per_step[i], steps);
			history->loads[i] =
				(history->loads[i] * kept + busy * ((1 << LOAD_SHIFT) - kept)) >> LOAD_SHIFT;
		}
	}
	return (struct load){ { history->loads[0], history->loads[1], history->loads[2] } };
}

size_t count_tasks(const struct kernel *k, const struct pid_ns *ns, size_t *running)
{
	size_t count = *running = 0;
	list_for_each(t, &k->tasks, struct task, kernel_link) {
		if (pid_nr(t->caller.tid, ns)) {
			count++;
			*running += task_state(t) == 'R';
		}
	}
	return count;
}
