/* Names the file and the value of each limit, in cgroup version 1 and in version 2. */
#include "host/cgroup/resources.h"

#include <math.h>

#include "host/error.h"

/* The guest's tasks are counted by the sentry. The host's limit is a second line, with room for the threads
 * that serve each task. */
enum { HOST_THREADS_PER_TASK = 4, HOST_THREADS_SPARE = 256, HOST_PIDS_MAX = 4 << 20 };
enum { SHARES_MIN = 2, SHARES_MAX = 262144, WEIGHT_MAX = 10000, IO_WEIGHT_MIN = 10, IO_WEIGHT_MAX = 1000 };

struct settings {
	const json_t *resources;
	bool unified;
	struct setting *list;
	size_t count;
};

static struct setting *add(struct settings *s, const char *file, const char *value)
{
	struct setting *setting = APPEND(s->list, s->count);
	*setting = (struct setting){ file, value };
	return setting;
}

static const char *amount(const struct settings *s, int64_t value)
{
	return value < 0 && s->unified ? "max" : text_of("%ld", MAX(value, -1));
}

static void add_amount(struct settings *s, const char *key, const char *in_version_1,
		       const char *in_version_2)
{
	int64_t value = field_number(s->resources, key);
	if (value)
		add(s, s->unified ? in_version_2 : in_version_1, amount(s, value));
}

static void add_memory(struct settings *s)
{
	int64_t limit = field_number(s->resources, "memory.limit"),
		both = field_number(s->resources, "memory.swap");
	if (both > 0 && (both < limit || (s->unified && limit <= 0)))
		error_set("memory.swap counts memory too, so it needs a memory.limit that is no higher");
	/* Version 1 keeps memory within memory and swap at every step, whichever way they move. */
	if (both && limit && !s->unified)
		add(s, "memory.memsw.limit_in_bytes", "-1")->optional = true;
	add_amount(s, "memory.limit", "memory.limit_in_bytes", "memory.max");
	if (both && s->unified)
		add(s, "memory.swap.max", amount(s, both < 0 ? both : both - limit))->optional = true;
	else if (both)
		add(s, "memory.memsw.limit_in_bytes", amount(s, both))->optional = true;
	add_amount(s, "memory.reservation", "memory.soft_limit_in_bytes", "memory.low");
	if (!s->unified && field(s->resources, "memory.swappiness") &&
	    field_number(s->resources, "memory.swappiness") >= 0)
		add(s, "memory.swappiness", amount(s, field_number(s->resources, "memory.swappiness")));
}

static const char *io_weight(int64_t share)
{
	int64_t above_least = MIN(MAX(share, IO_WEIGHT_MIN), IO_WEIGHT_MAX) - IO_WEIGHT_MIN;
	return text_of("%ld", 1 + above_least * (WEIGHT_MAX - 1) / (IO_WEIGHT_MAX - IO_WEIGHT_MIN));
}

/* The curve of runc and crun. It takes the least, the default and the most shares (2, 1024 and 262144) to the
 * least, the default and the most weight (1, 100 and 10000). */
static const char *cpu_weight(int64_t shares)
{
	double bits = log2((double)MIN(MAX(shares, SHARES_MIN), SHARES_MAX));
	return text_of("%ld", (int64_t)ceil(pow(10, (bits - 1) * (bits + 126) / 612)));
}

/* For a setting whose 0 is the default: it is written too, to undo another value. */
static void add_if_given(struct settings *s, const char *key, const char *file)
{
	int64_t value = field_number(s->resources, key);
	if (field(s->resources, key))
		add(s, file, text_of("%ld", value))->optional = !value;
}

static void add_cpu(struct settings *s)
{
	const json_t *cpu = field_object(s->resources, "cpu");
	int64_t shares = field_number(cpu, "shares"), quota = field_number(cpu, "quota"),
		period = field_number(cpu, "period");
	size_t first = s->count;
	if (!s->unified) {
		add_amount(s, "cpu.shares", "cpu.shares", NULL);
		add_amount(s, "cpu.period", "cpu.cfs_period_us", NULL);
		add_amount(s, "cpu.quota", "cpu.cfs_quota_us", NULL);
	}
	if (s->unified && shares)
		add(s, "cpu.weight", cpu_weight(shares));
	if (s->unified && (quota || period))
		add(s, "cpu.max",
		    period ? text_of("%s %ld", amount(s, quota ?: -1), period) : amount(s, quota));
	add_if_given(s, "cpu.burst", s->unified ? "cpu.max.burst" : "cpu.cfs_burst_us");
	add_if_given(s, "cpu.idle", "cpu.idle");
	/* Linux checks each against the others' present values: a period against the quota, a quota against
	 * the burst, and a weight against cpu.idle. */
	for (size_t i = first; i < s->count; i++)
		s->list[i].depends_on_others = true;
	if (field_set(cpu, "cpus"))
		add(s, "cpuset.cpus", field_string(cpu, "cpus"));
	if (field_set(cpu, "mems"))
		add(s, "cpuset.mems", field_string(cpu, "mems"));
}

static void add_io(struct settings *s)
{
	static const struct {
		const char *key, *file, *unified_key;
	} throttles[] = {
		{ "blockIO.throttleReadBpsDevice", "blkio.throttle.read_bps_device", "rbps" },
		{ "blockIO.throttleWriteBpsDevice", "blkio.throttle.write_bps_device", "wbps" },
		{ "blockIO.throttleReadIOPSDevice", "blkio.throttle.read_iops_device", "riops" },
		{ "blockIO.throttleWriteIOPSDevice", "blkio.throttle.write_iops_device", "wiops" },
	};
	int64_t share = field_number(s->resources, "blockIO.weight");
	if (share)
		add(s, s->unified ? "io.weight" : "blkio.bfq.weight",
		    s->unified ? io_weight(share) : amount(s, share));
	for (size_t i = 0; i < ARRAY_SIZE(throttles); i++) {
		field_for_each(limit, s->resources, throttles[i].key) {
			const char *device = text_of("%ld:%ld", field_number(limit, "major"),
						     field_number(limit, "minor"));
			int64_t rate = field_number(limit, "rate");
			if (s->unified)
				add(s, "io.max",
				    text_of("%s %s=%s", device, throttles[i].unified_key,
					    amount(s, rate ?: -1)));
			else
				add(s, throttles[i].file, text_of("%s %ld", device, rate));
		}
	}
}

static void add_pids(struct settings *s)
{
	int64_t tasks = MIN(field_number(s->resources, "pids.limit"), HOST_PIDS_MAX);
	int64_t threads = tasks * HOST_THREADS_PER_TASK + HOST_THREADS_SPARE;
	if (tasks)
		add(s, "pids.max", tasks < 0 || threads > HOST_PIDS_MAX ? "max" : amount(s, threads))
			->optional = true;
}

static void add_unified(struct settings *s)
{
	const char *file;
	json_t *value;
	json_object_foreach(field_object(s->resources, "unified"), file, value) {
		if (!s->unified || strchr(file, '/') || !json_is_string(value))
			error_set("invalid configuration: linux.resources.unified has \"%s\", which is not a "
				  "setting of this host's cgroups",
				  file);
		else
			add(s, file, json_string_value(value));
	}
}

struct setting *resources_settings(const json_t *resources, bool unified)
{
	static const char *const unsupported[] = {
		"memory.disableOOMKiller",
		"cpu.realtimeRuntime",
		"blockIO.weightDevice",
		"blockIO.leafWeight",
		"network.classID",
		"network.priorities",
		"rdma",
	};
	for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++)
		if (field_set(resources, unsupported[i]))
			error_set("linux.resources.%s is not supported", unsupported[i]);
	struct settings s = { resources, unified };
	add_memory(&s);
	add_cpu(&s);
	add_io(&s);
	add_pids(&s);
	add_unified(&s);
	add(&s, NULL, NULL);
	return error_status() ? NULL : s.list;
}
