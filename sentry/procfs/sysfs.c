/* /sys: the CPUs and the memory that runtimes size themselves by, and the network interfaces. */
#include <linux/magic.h>

#include "net/namespace.h"
#include "sentry/procfs/cpu.h"
#include "sentry/procfs/procfs.h"
#include "sentry/usage.h"

/* How a set of CPUs is written, and whether it is all of them or only the node's own. */
enum cpu_form { LIST = 0, MASK = 1, OWN = 2 };

static void print_cpus(const struct pseudo *p, int form, uint64_t own_cpu, struct buffer *out)
{
	cpu_set_t set = form & OWN ? (cpu_set_t){ 0 } : *cpus_of(p);
	if (form & OWN)
		CPU_SET(own_cpu, &set);
	if (form & MASK)
		cpu_mask_print(&set, cpu_set_span(cpus_of(p)), out);
	else
		cpu_list_print(&set, out);
}

static int show_cpus(const struct pseudo *p, struct buffer *out)
{
	print_cpus(p, (int)p->node->arg, p->number, out);
	return 0;
}

static int show_number(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%lu\n", p->number);
	return 0;
}

/* With no gap, so that an array of that many has a place for every CPU. `arg` leaves out those online. */
static int show_possible(const struct pseudo *p, struct buffer *out)
{
	cpu_set_t set = { 0 };
	for (int cpu = cpu_set_span(cpus_of(p)); cpu--;)
		if (!p->node->arg || !CPU_ISSET(cpu, cpus_of(p)))
			CPU_SET(cpu, &set);
	cpu_list_print(&set, out);
	return 0;
}

static int show_kernel_max(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%d\n", cpu_set_span(cpus_of(p)) - 1);
	return 0;
}

static bool advance_cpu(struct pseudo *p)
{
	int cpu = cpu_set_next(cpus_of(p), (int)p->number);
	p->number = cpu;
	return cpu >= 0;
}

static bool advance_cache(struct pseudo *p)
{
	return cpu_cache_at(p->number, &(struct cpu_cache){ 0 });
}

static struct cpu_cache cache_of(const struct pseudo *p)
{
	struct cpu_cache cache;
	cpu_cache_at(p->number, &cache);
	return cache;
}

/* `arg` is the field's offset. */
static int show_cache_field(const struct pseudo *p, struct buffer *out)
{
	struct cpu_cache cache = cache_of(p);
	buffer_printf(out, "%u\n", *(uint32_t *)((char *)&cache + p->node->arg));
	return 0;
}

static int show_cache_type(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%s\n", cache_of(p).type);
	return 0;
}

static int show_cache_size(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%luK\n", cache_of(p).bytes / KIB);
	return 0;
}

/* The first two levels are each core's own. */
static int show_cache_sharers(const struct pseudo *p, struct buffer *out)
{
	print_cpus(p, (int)p->node->arg | (cache_of(p).level <= 2 ? OWN : 0), p->outer_number, out);
	return 0;
}

#define CACHE_FIELD(name, field) PSEUDO_FILE(name, show_cache_field, .arg = offsetof(struct cpu_cache, field))

static const struct pseudo_node cache_nodes[] = {
	CACHE_FIELD("coherency_line_size", line_bytes),
	CACHE_FIELD("level", level),
	CACHE_FIELD("number_of_sets", sets),
	CACHE_FIELD("physical_line_partition", partitions),
	CACHE_FIELD("ways_of_associativity", ways),
	PSEUDO_FILE("shared_cpu_list", show_cache_sharers, .arg = LIST),
	PSEUDO_FILE("shared_cpu_map", show_cache_sharers, .arg = MASK),
	PSEUDO_FILE("size", show_cache_size),
	PSEUDO_FILE("type", show_cache_type),
	{ 0 },
};

static const struct pseudo_node topology_nodes[] = {
	PSEUDO_FILE("core_cpus", show_cpus, .arg = OWN | MASK),
	PSEUDO_FILE("core_cpus_list", show_cpus, .arg = OWN | LIST),
	PSEUDO_FILE("core_id", show_number),
	PSEUDO_FILE("core_siblings", show_cpus, .arg = MASK),
	PSEUDO_FILE("core_siblings_list", show_cpus, .arg = LIST),
	PSEUDO_FILE("die_cpus", show_cpus, .arg = MASK),
	PSEUDO_FILE("die_cpus_list", show_cpus, .arg = LIST),
	PSEUDO_TEXT("die_id", "0\n"),
	PSEUDO_FILE("package_cpus", show_cpus, .arg = MASK),
	PSEUDO_FILE("package_cpus_list", show_cpus, .arg = LIST),
	PSEUDO_TEXT("physical_package_id", "0\n"),
	PSEUDO_FILE("thread_siblings", show_cpus, .arg = OWN | MASK),
	PSEUDO_FILE("thread_siblings_list", show_cpus, .arg = OWN | LIST),
	{ 0 },
};

static const struct pseudo_node cpu_nodes[] = {
	PSEUDO_DIR("cache", PSEUDO_NODES(PSEUDO_DIR("index", cache_nodes, .advance = advance_cache))),
	PSEUDO_DIR("topology", topology_nodes),
	PSEUDO_LINK("node0", .text = "../../node/node0"),
	PSEUDO_TEXT("online", "1\n"),
	{ 0 },
};

static const struct pseudo_node cpus_nodes[] = {
	PSEUDO_DIR("cpu", cpu_nodes, .advance = advance_cpu),
	PSEUDO_TEXT("isolated", "\n"),
	PSEUDO_FILE("kernel_max", show_kernel_max),
	PSEUDO_FILE("offline", show_possible, .arg = true),
	PSEUDO_FILE("online", show_cpus),
	PSEUDO_FILE("possible", show_possible),
	PSEUDO_FILE("present", show_cpus),
	PSEUDO_DIR("smt",
		   PSEUDO_NODES(PSEUDO_TEXT("active", "0\n"), PSEUDO_TEXT("control", "notsupported\n"))),
	{ 0 },
};

static int show_node_memory(const struct pseudo *p, struct buffer *out)
{
	struct memory_usage usage = memory_usage(kernel_of(p));
	buffer_printf(out, "Node 0 MemTotal: %14lu kB\nNode 0 MemFree: %15lu kB\nNode 0 MemUsed: %15lu kB\n",
		      usage.total / KIB, usage.free / KIB, (usage.total - usage.free) / KIB);
	return 0;
}

static int show_cpu_link(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "../../cpu/cpu%lu", p->number);
	return 0;
}

static const struct pseudo_node node_nodes[] = {
	PSEUDO_LINK("cpu", .show = show_cpu_link, .advance = advance_cpu),
	PSEUDO_FILE("cpulist", show_cpus, .arg = LIST),
	PSEUDO_FILE("cpumap", show_cpus, .arg = MASK),
	PSEUDO_TEXT("distance", "10\n"),
	PSEUDO_FILE("meminfo", show_node_memory),
	{ 0 },
};

/* All of it is one NUMA node. */
static const struct pseudo_node numa_nodes[] = {
	PSEUDO_DIR("node0", node_nodes),
	PSEUDO_TEXT("has_cpu", "0\n"),
	PSEUDO_TEXT("has_memory", "0\n"),
	PSEUDO_TEXT("has_normal_memory", "0\n"),
	PSEUDO_TEXT("online", "0\n"),
	PSEUDO_TEXT("possible", "0\n"),
	{ 0 },
};

static const struct pseudo_node kernel_nodes[] = {
	PSEUDO_DIR("mm", PSEUDO_NODES(PSEUDO_DIR("hugepages", NULL))),
	PSEUDO_DIR("security", PSEUDO_NODES(PSEUDO_TEXT("lsm", "capability,landlock"))),
	{ 0 },
};

static const struct pseudo_node root_nodes[] = {
	PSEUDO_DIR("block", block_links),
	PSEUDO_DIR("bus", NULL),
	PSEUDO_DIR("class",
		   PSEUDO_NODES(PSEUDO_DIR("block", block_class_links), PSEUDO_DIR("net", net_class_nodes),
				PSEUDO_DIR("power_supply", NULL), PSEUDO_DIR("thermal", NULL))),
	PSEUDO_DIR("dev", PSEUDO_NODES(PSEUDO_DIR("block", block_number_links), PSEUDO_DIR("char", NULL))),
	PSEUDO_DIR(
		"devices",
		PSEUDO_NODES(PSEUDO_DIR("system", PSEUDO_NODES(PSEUDO_DIR("cpu", cpus_nodes),
							       PSEUDO_DIR("node", numa_nodes))),
			     PSEUDO_DIR("virtual", PSEUDO_NODES(PSEUDO_DIR("block", block_device_nodes))))),
	PSEUDO_DIR("fs", PSEUDO_NODES(PSEUDO_DIR("cgroup", NULL))),
	PSEUDO_DIR("kernel", kernel_nodes),
	PSEUDO_DIR("module", NULL),
	{ 0 },
};

static int mount_sysfs(struct caller *c, const char *options, struct filesystem **out)
{
	static const struct pseudo_node root = PSEUDO_DIR("", root_nodes);
	if (!capable_in(c->cred, task_of(c)->ns.net->owner, CAP_SYS_ADMIN))
		return -EPERM;
	*out = pseudo_fs_new(c, &sysfs_type, &root);
	return *out ? 0 : -ENOMEM;
}

const struct fs_type sysfs_type = {
	.name = "sysfs", .magic = SYSFS_MAGIC, .mount = mount_sysfs, .user_mountable = true
};
