/* The command `update`: it changes a container's limits, in its cgroup and in the guest kernel. */
#include "cmd/fatal.h"
#include "cmd/oci/bundle.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/request.h"

static json_t *number_from(const char *flag, const char *text, bool sized)
{
	return text ? json_integer(argument_number(flag, text, sized)) : NULL;
}

static json_t *resources_from_flags(const struct arguments *a)
{
	json_t *memory = json_pack("{so* so* so*}", "limit", number_from("--memory", a->memory, true), "swap",
				   number_from("--memory-swap", a->memory_swap, true), "reservation",
				   number_from("--memory-reservation", a->memory_reservation, true));
	json_t *cpu = json_pack("{so* so* so* so* so* ss* ss*}", "quota",
				number_from("--cpu-quota", a->cpu_quota, false), "period",
				number_from("--cpu-period", a->cpu_period, false), "shares",
				number_from("--cpu-share", a->cpu_share, false), "burst",
				number_from("--cpu-burst", a->cpu_burst, false), "idle",
				number_from("--cpu-idle", a->cpu_idle, false), "cpus", a->cpuset_cpus, "mems",
				a->cpuset_mems);
	return json_pack("{so so s{so*} s{so*}}", "memory", memory, "cpu", cpu, "pids", "limit",
			 number_from("--pids-limit", a->pids_limit, false), "blockIO", "weight",
			 number_from("--blkio-weight", a->blkio_weight, false));
}

/* The limit on swap counts memory too, and so would remain as a limit on memory. */
static void lift_swap_with_memory(json_t *resources)
{
	if (field_number(resources, "memory.limit") < 0 && !field_number(resources, "memory.swap"))
		json_object_set_new(field(resources, "memory"), "swap", json_integer(-1));
}

int command_update(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	json_t *resources = a->resources ? json_read(a->resources) : resources_from_flags(a);
	lift_swap_with_memory(resources);
	cgroup_complete_bandwidth(r.cgroup, resources);
	struct guest_limits limits = bundle_guest_limits(resources);
	exit_on_error();
	if (container_status(&r) == STATUS_STOPPED)
		fatal("cannot update %s: container not running", r.id);
	if (container_is_frozen(&r))
		fatal("cannot update %s: its cgroup, or its pod's, is frozen", r.id);
	cgroup_limit(r.cgroup, resources);
	exit_on_error();
	container_update(&r, resources, limits);
	return 0;
}
