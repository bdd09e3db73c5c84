/* Reads the scheduling, I/O priority, memory policy and personality of a process, and applies them on the
 * host. The guest kernel gets them in the process spec. */
#include "cmd/oci/tuning.h"

#include <linux/ioprio.h>
#include <linux/mempolicy.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cmd/fatal.h"

enum { ABI_MPOL_WEIGHTED_INTERLEAVE = 6, NICE_LEAST = -20, NICE_MOST = 19, IO_LEVEL_MAX = 7 };

/* clang-format off */
#define NAMED(constant) { #constant, constant }

static const struct choice {
	const char *name;
	int value;
} policies[] = { NAMED(SCHED_OTHER), NAMED(SCHED_BATCH), NAMED(SCHED_IDLE), { 0 } },
  policy_flags[] = { { "SCHED_FLAG_RESET_ON_FORK", true }, { 0 } },
  io_classes[] = { NAMED(IOPRIO_CLASS_RT), NAMED(IOPRIO_CLASS_BE), NAMED(IOPRIO_CLASS_IDLE), { 0 } },
  domains[] = { { "LINUX", PER_LINUX }, { "LINUX32", PER_LINUX32 }, { 0 } },
  memory_modes[] = { NAMED(MPOL_DEFAULT), NAMED(MPOL_PREFERRED), NAMED(MPOL_BIND), NAMED(MPOL_INTERLEAVE),
		     NAMED(MPOL_LOCAL), NAMED(MPOL_PREFERRED_MANY),
		     { "MPOL_WEIGHTED_INTERLEAVE", ABI_MPOL_WEIGHTED_INTERLEAVE }, { 0 } },
  memory_flags[] = { NAMED(MPOL_F_STATIC_NODES), NAMED(MPOL_F_RELATIVE_NODES), NAMED(MPOL_F_NUMA_BALANCING), { 0 } };
/* clang-format on */

static int choose(const struct choice *choices, const char *what, const char *name)
{
	const char *known = "";
	exit_on_error();
	for (const struct choice *choice = choices; choice->name; choice++) {
		if (name && !strcmp(choice->name, name))
			return choice->value;
		known = text_of("%s%s%s", known, *known ? ", " : "", choice->name);
	}
	fatal("invalid %s \"%s\"; these are supported: %s", what, name ?: "", known);
}

static int choose_flags(const struct choice *choices, const char *what, const json_t *object)
{
	int flags = 0;
	for (const char **name = field_strings(object, "flags"); *name; name++)
		flags |= choose(choices, what, *name);
	return flags;
}

/* A list of CPUs or of nodes, such as "0-3,7". */
static cpu_set_t read_list(const char *what, const char *text)
{
	cpu_set_t set = { 0 };
	exit_on_error();
	for (char *rest = text && *text ? text_of("%s", text) : NULL, *item; (item = strsep(&rest, ","));) {
		char *end;
		uint64_t first = strtoul(item, &end, 10), last = first;
		if (end > item && *end == '-')
			last = strtoul(item = end + 1, &end, 10);
		if (end == item || end[strspn(end, " ")] || last < first || last >= CPU_SETSIZE)
			fatal("invalid %s \"%s\"; give numbers below %d, as in 0-3,7", what, text,
			      CPU_SETSIZE);
		while (first <= last)
			CPU_SET(first++, &set);
	}
	return set;
}

static const json_t *inherited(const json_t *config, const json_t *process, const char *key)
{
	return field_object(process, key) ?: field_object(field(config, "process"), key);
}

/* A real-time guest could starve the host, and the sentry that it waits for. */
static void read_scheduler(const json_t *scheduler, struct process_tuning *tuning)
{
	tuning->policy = choose(policies, "scheduler policy", field_string(scheduler, "policy"));
	tuning->nice = (int)field_within(scheduler, "nice", NICE_LEAST, NICE_MOST);
	tuning->reset_on_fork = choose_flags(policy_flags, "scheduler flag", scheduler);
	if (field_number(scheduler, "priority"))
		fatal("process.scheduler.priority is only for the real-time policies");
}

static int read_io_priority(const json_t *priority)
{
	int class = choose(io_classes, "I/O priority class", field_string(priority, "class"));
	return class << IOPRIO_CLASS_SHIFT | (int)field_within(priority, "priority", 0, IO_LEVEL_MAX);
}

static cpu_set_t read_nodes(const json_t *config)
{
	return read_list("memory policy nodes", field_string(config, "linux.memoryPolicy.nodes"));
}

/* As Linux keeps it: to prefer no node is the local policy. */
static int read_memory_policy(const json_t *config, const json_t *policy)
{
	const char *name = field_string(policy, "mode");
	int mode = choose(memory_modes, "memory policy mode", name);
	int flags = choose_flags(memory_flags, "memory policy flag", policy);
	cpu_set_t nodes = read_nodes(config);
	int count = CPU_COUNT(&nodes);
	bool takes_nodes = mode != MPOL_DEFAULT && mode != MPOL_LOCAL;
	if (count && !takes_nodes)
		fatal("invalid memory policy: the %s mode requires 0 nodes but got %d", name, count);
	if (!count && takes_nodes && mode != MPOL_PREFERRED)
		fatal("invalid memory policy: the %s mode requires at least one node", name);
	if (!count)
		return mode == MPOL_DEFAULT ? MPOL_DEFAULT : MPOL_LOCAL;
	return mode | flags;
}

struct process_tuning tuning_read(const json_t *config, const json_t *process)
{
	struct process_tuning tuning = { 0 };
	const json_t *part;
	if ((part = inherited(config, process, "scheduler")))
		read_scheduler(part, &tuning);
	if ((part = inherited(config, process, "ioPriority")))
		tuning.io_priority = read_io_priority(part);
	if ((part = field_object(config, "linux.memoryPolicy")))
		tuning.memory_policy = read_memory_policy(config, part);
	if (field_set(config, "linux.personality.domain"))
		tuning.personality = choose(domains, "personality domain",
					    field_string(config, "linux.personality.domain"));
	exit_on_error();
	return tuning;
}

void tuning_read_exec_affinity(const json_t *config, const json_t *process, struct process_tuning *tuning)
{
	const json_t *affinity = inherited(config, process, "execCPUAffinity");
	cpu_set_t initial = read_list("execCPUAffinity.initial", field_string(affinity, "initial"));
	tuning->cpus = read_list("execCPUAffinity.final", field_string(affinity, "final"));
	if (CPU_COUNT(&initial) && sched_setaffinity(0, sizeof initial, &initial))
		fatal("cannot apply execCPUAffinity.initial: %m");
}

/* Whatever CPUs the engine is bound to, a container gets all those of its cpuset. */
static void unbind_from_cpus(void)
{
	cpu_set_t all;
	memset(&all, 0xff, sizeof all);
	sched_setaffinity(0, sizeof all, &all);
}

void tuning_apply_on_host(const json_t *config, const struct process_tuning *tuning)
{
	unbind_from_cpus();
	if (field(config, "process.scheduler") &&
	    (sched_setscheduler(0, tuning->policy, &(struct sched_param){ 0 }) ||
	     setpriority(PRIO_PROCESS, 0, tuning->nice)))
		fatal("cannot apply process.scheduler: %m");
	if (tuning->io_priority && syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, tuning->io_priority))
		fatal("cannot apply process.ioPriority: %m");
	cpu_set_t nodes = read_nodes(config);
	if (tuning->memory_policy &&
	    syscall(SYS_set_mempolicy, tuning->memory_policy, &nodes, CPU_SETSIZE + 1))
		fatal("cannot apply linux.memoryPolicy: %m");
}

json_t *tuning_to_keep(const json_t *config)
{
	return json_pack("{sO* sO*}", "memoryPolicy", field(config, "linux.memoryPolicy"), "personality",
			 field(config, "linux.personality"));
}
