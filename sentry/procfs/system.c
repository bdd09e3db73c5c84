/* /proc/meminfo, vmstat, stat, uptime and loadavg, which describe the whole sandbox. What it has none of is
 * shown as 0. */
#include "sentry/procfs/procfs.h"
#include "sentry/usage.h"

struct figure {
	const char *name;
	uint64_t bytes;
};

/* What could be written to without being a file's: Linux's measure of what it has promised. */
static uint64_t committed_bytes(const struct kernel *k)
{
	uint64_t sum = 0;
	list_for_each(mm, &k->mms, struct mm, kernel_link)
		tree_for_each(v, &mm->vmas, struct vma, node)
			if (v->prot & PROT_WRITE && !(v->flags & VMA_SHARED))
				sum += v->end - vma_start(v);
	return sum;
}

int meminfo_show(const struct pseudo *p, struct buffer *out)
{
	struct memory_usage m = memory_usage(kernel_of(p));
	const struct figure lines[] = {
		{ "MemTotal:", m.total },
		{ "MemFree:", m.free },
		{ "MemAvailable:", m.free },
		{ "Buffers:" },
		{ "Cached:", m.files },
		{ "SwapCached:" },
		{ "Active:", m.anon + m.files },
		{ "Inactive:" },
		{ "Active(anon):", m.anon + m.files },
		{ "Inactive(anon):" },
		{ "Active(file):" },
		{ "Inactive(file):" },
		{ "Unevictable:" },
		{ "Mlocked:" },
		{ "SwapTotal:" },
		{ "SwapFree:" },
		{ "Dirty:" },
		{ "Writeback:" },
		{ "AnonPages:", m.anon },
		{ "Mapped:", m.mapped },
		{ "Shmem:", m.files },
		{ "KReclaimable:" },
		{ "Slab:", m.kernel },
		{ "SReclaimable:" },
		{ "SUnreclaim:", m.kernel },
		{ "KernelStack:" },
		{ "PageTables:", m.tables },
		{ "NFS_Unstable:" },
		{ "Bounce:" },
		{ "WritebackTmp:" },
		{ "CommitLimit:", m.total },
		{ "Committed_AS:", committed_bytes(kernel_of(p)) + m.files },
		{ "VmallocTotal:" },
		{ "VmallocUsed:" },
		{ "VmallocChunk:" },
		{ "AnonHugePages:" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(out, "%-16s%8lu kB\n", lines[i].name, lines[i].bytes / KIB);
	buffer_printf(out,
		      "HugePages_Total:       0\nHugePages_Free:        0\nHugePages_Rsvd:        0\n"
		      "HugePages_Surp:        0\nHugepagesize:       2048 kB\nHugetlb:               0 kB\n");
	return 0;
}

int vmstat_show(const struct pseudo *p, struct buffer *out)
{
	struct memory_usage m = memory_usage(kernel_of(p));
	const struct figure lines[] = {
		{ "nr_free_pages", m.free },
		{ "nr_anon_pages", m.anon },
		{ "nr_mapped", m.mapped },
		{ "nr_file_pages", m.files },
		{ "nr_shmem", m.files },
		{ "pgpgin" },
		{ "pgpgout" },
		{ "pswpin" },
		{ "pswpout" },
		{ "nr_page_table_pages", m.tables },
		{ "nr_slab_unreclaimable", m.kernel },
		{ "nr_active_anon", m.anon + m.files },
		{ "nr_inactive_anon" },
		{ "nr_active_file" },
		{ "nr_inactive_file" },
		{ "nr_dirty" },
		{ "nr_writeback" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(out, "%s %lu\n", lines[i].name, lines[i].bytes / PAGE_BYTES);
	struct paging faults = { 0 };
	sandbox_resident(&faults);
	buffer_printf(out, "pgfault %lu\npgmajfault %lu\n", faults.minor_faults + faults.major_faults,
		      faults.major_faults);
	return 0;
}

/* One zone, with nothing held in reserve. */
int zoneinfo_show(const struct pseudo *p, struct buffer *out)
{
	struct memory_usage m = memory_usage(kernel_of(p));
	uint64_t pages = m.total / PAGE_BYTES;
	buffer_printf(out, "Node 0, zone   Normal\n  pages free     %lu\n", m.free / PAGE_BYTES);
	buffer_printf(out, "        min      0\n        low      0\n        high     0\n");
	buffer_printf(out, "        spanned  %lu\n        present  %lu\n        managed  %lu\n", pages, pages,
		      pages);
	return 0;
}

static uint64_t idle_ns(const struct pseudo *p, struct cpu_time busy)
{
	return ns_until(uptime_ns() * CPU_COUNT(cpus_of(p)), cpu_time_total(busy));
}

static void print_cpu_times(struct cpu_time busy, uint64_t idle, int parts, struct buffer *out)
{
	buffer_printf(out, " %lu 0 %lu %lu 0 0 0 0 0 0\n", ns_to_ticks(busy.user_ns / parts),
		      ns_to_ticks(busy.system_ns / parts), ns_to_ticks(idle / parts));
}

/* The host moves guest threads about as it likes, so each CPU is given an equal share. */
int system_stat_show(const struct pseudo *p, struct buffer *out)
{
	const struct kernel *k = kernel_of(p);
	struct cpu_time busy = namespace_cpu_time(shown_ns(p));
	uint64_t idle = idle_ns(p, busy);
	buffer_printf(out, "cpu ");
	print_cpu_times(busy, idle, 1, out);
	for (int cpu = 0; (cpu = cpu_set_next(cpus_of(p), cpu)) >= 0; cpu++) {
		buffer_printf(out, "cpu%d", cpu);
		print_cpu_times(busy, idle, CPU_COUNT(cpus_of(p)), out);
	}
	size_t running;
	count_tasks(k, shown_ns(p), &running);
	buffer_printf(out, "intr 0\nctxt %lu\nbtime %llu\n", k->core->sleeps,
		      (clock_now(CLOCK_REALTIME) - uptime_ns()) / NS_PER_SEC);
	buffer_printf(out, "processes %lu\nprocs_running %zu\nprocs_blocked 0\n", k->tasks_started, running);
	buffer_printf(out, "softirq 0 0 0 0 0 0 0 0 0 0 0\n");
	return 0;
}

static void print_hundredths(uint64_t hundredths, char end, struct buffer *out)
{
	buffer_printf(out, "%lu.%02lu%c", hundredths / 100, hundredths % 100, end);
}

int uptime_show(const struct pseudo *p, struct buffer *out)
{
	print_hundredths(ns_to_ticks(uptime_ns()), ' ', out);
	print_hundredths(ns_to_ticks(idle_ns(p, namespace_cpu_time(shown_ns(p)))), '\n', out);
	return 0;
}

int loadavg_show(const struct pseudo *p, struct buffer *out)
{
	struct load load = load_average(reader_of(p));
	for (size_t i = 0; i < ARRAY_SIZE(load.averages); i++)
		print_hundredths(load.averages[i] * 100 >> LOAD_SHIFT, ' ', out);
	size_t running, count = count_tasks(kernel_of(p), shown_ns(p), &running);
	buffer_printf(out, "%zu/%zu %d\n", running, count, pid_home(p->caller->tid)->last);
	return 0;
}
