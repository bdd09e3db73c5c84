/* /sys/fs/cgroup: the sandbox's limits, where runtimes look for a container's. It is a cgroup v2 tree of
 * one group, which cannot be changed. */
#include <linux/magic.h>

#include "sentry/cgroup_ns.h"
#include "sentry/procfs/procfs.h"
#include "sentry/usage.h"

enum figure { MEMORY_MAX, MEMORY_CURRENT, PIDS_MAX, PIDS_CURRENT };

static uint64_t figure_of(const struct pseudo *p)
{
	const struct quota *tasks = &reader_of(p)->container->tasks;
	if (p->node->arg == PIDS_MAX || p->node->arg == PIDS_CURRENT)
		return (p->node->arg == PIDS_MAX ? tasks->limit : tasks->used) - 1; /* process 1 is free */
	if (p->node->arg == MEMORY_MAX)
		return reader_of(p)->container->memory_bytes ?: kernel_of(p)->config.memory_bytes;
	struct memory_usage usage = memory_usage(kernel_of(p));
	return usage.total - usage.free;
}

static int show_figure(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%lu\n", figure_of(p));
	return 0;
}

static int show_memory_stat(const struct pseudo *p, struct buffer *out)
{
	struct memory_usage usage = memory_usage(kernel_of(p));
	buffer_printf(out, "anon %lu\nfile %lu\nkernel %lu\nshmem %lu\nactive_file 0\ninactive_file 0\n",
		      usage.anon, usage.files, usage.kernel, usage.files);
	buffer_printf(out,
		      "file_mapped %lu\nfile_dirty 0\nactive_anon %lu\ninactive_anon 0\npagetables %lu\n",
		      usage.mapped, usage.anon + usage.files, usage.tables);
	buffer_printf(out, "slab_reclaimable 0\nslab_unreclaimable %lu\nslab %lu\n", usage.kernel,
		      usage.kernel);
	return 0;
}

static int show_cpu_max(const struct pseudo *p, struct buffer *out)
{
	uint64_t quota_us = reader_of(p)->container->cpu_quota_us ?: kernel_of(p)->config.cpu_quota_us;
	if (quota_us)
		buffer_printf(out, "%lu %d\n", quota_us, CPU_PERIOD_US);
	else
		buffer_printf(out, "max %d\n", CPU_PERIOD_US);
	return 0;
}

static int show_cpu_stat(const struct pseudo *p, struct buffer *out)
{
	struct cpu_time time = namespace_cpu_time(pid_home(reader_of(p)->container->init->caller.tid));
	buffer_printf(out, "usage_usec %llu\nuser_usec %llu\nsystem_usec %llu\n",
		      cpu_time_total(time) / NS_PER_US, time.user_ns / NS_PER_US, time.system_ns / NS_PER_US);
	return 0;
}

/* `arg` is whether threads are listed too. */
static int show_members(const struct pseudo *p, struct buffer *out)
{
	list_for_each(t, &kernel_of(p)->tasks, struct task, kernel_link) {
		pid_t tid = caller_pid_nr(p->caller, t->caller.tid);
		if (tid && t->container == reader_of(p)->container && !t->exited &&
		    (p->node->arg || t == t->process->leader))
			buffer_printf(out, "%d\n", tid);
	}
	return 0;
}

static int show_cpus(const struct pseudo *p, struct buffer *out)
{
	cpu_list_print(&reader_of(p)->container->cpus, out);
	return 0;
}

static const struct pseudo_node root_nodes[] = {
	PSEUDO_TEXT("cgroup.controllers", "cpuset cpu memory pids\n"),
	PSEUDO_TEXT("cgroup.subtree_control", ""),
	PSEUDO_TEXT("cgroup.events", "populated 1\nfrozen 0\n"),
	PSEUDO_FILE("cgroup.procs", show_members),
	PSEUDO_FILE("cgroup.threads", show_members, .arg = true),
	PSEUDO_TEXT("cgroup.stat", "nr_descendants 0\nnr_dying_descendants 0\n"),
	PSEUDO_TEXT("cgroup.type", "domain\n"),
	PSEUDO_FILE("cpu.max", show_cpu_max),
	PSEUDO_TEXT("cpu.max.burst", "0\n"),
	PSEUDO_FILE("cpu.stat", show_cpu_stat),
	PSEUDO_TEXT("cpu.weight", "100\n"),
	PSEUDO_FILE("cpuset.cpus.effective", show_cpus),
	PSEUDO_FILE("cpuset.cpus", show_cpus),
	PSEUDO_TEXT("cpuset.mems", "0\n"),
	PSEUDO_TEXT("cpuset.mems.effective", "0\n"),
	PSEUDO_FILE("memory.current", show_figure, .arg = MEMORY_CURRENT),
	PSEUDO_TEXT("memory.high", "max\n"),
	PSEUDO_TEXT("memory.low", "0\n"),
	PSEUDO_TEXT("memory.min", "0\n"),
	PSEUDO_TEXT("memory.swap.current", "0\n"),
	PSEUDO_FILE("memory.max", show_figure, .arg = MEMORY_MAX),
	PSEUDO_FILE("memory.stat", show_memory_stat),
	PSEUDO_TEXT("memory.swap.high", "max\n"),
	PSEUDO_TEXT("memory.swap.max", "0\n"),
	PSEUDO_FILE("pids.current", show_figure, .arg = PIDS_CURRENT),
	PSEUDO_FILE("pids.max", show_figure, .arg = PIDS_MAX),
	{ 0 },
};

static int mount_cgroup(struct caller *c, const char *options, struct filesystem **out)
{
	static const struct pseudo_node root = PSEUDO_DIR("", root_nodes);
	if (!capable_in(c->cred, task_of(c)->ns.cgroup->owner, CAP_SYS_ADMIN))
		return -EPERM;
	*out = pseudo_fs_new(c, &cgroup_type, &root);
	if (!*out)
		return -ENOMEM;
	(*out)->read_only = true;
	return 0;
}

const struct fs_type cgroup_type = {
	.name = "cgroup2", .magic = CGROUP2_SUPER_MAGIC, .mount = mount_cgroup, .user_mountable = true
};
