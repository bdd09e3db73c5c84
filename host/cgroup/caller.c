/* Reads the limits of the caller's cgroups, and places the cgroups of a sandbox within them. */
#include <fnmatch.h>
#include <jansson.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

static const char *const controller_names[CONTROLLER_COUNT] = { "memory", "cpu" };

/* The path of this process's cgroup, or NULL. Version 2 serves the controllers that version 1 does not. */
static const char *own_path(enum controller controller, bool *unified)
{
	const char *name = controller_names[controller], *in_version_2 = NULL;
	*unified = false;
	cgroup_for_each(own, cgroup_memberships()) {
		if (strstr(own->path, "/.."))
			continue;
		if (cgroup_list_has(own->controllers, name))
			return path_join(path_join(CGROUP_ROOT, name), own->path + 1);
		if (!*own->controllers)
			in_version_2 = path_join(own->base, own->path + 1);
	}
	*unified = in_version_2;
	return in_version_2;
}

static uint64_t read_memory_limit(const char *directory, bool unified)
{
	struct file_text limit = host_file_text(directory, unified ? "memory.max" : "memory.limit_in_bytes");
	return strtoull(limit.text, NULL, 10) ?: UINT64_MAX;
}

/* Rounds up. */
static uint64_t read_cpu_quota(const char *directory, bool unified)
{
	struct file_text quota = host_file_text(directory, unified ? "cpu.max" : "cpu.cfs_quota_us");
	char *rest;
	int64_t quota_us = strtoll(quota.text, &rest, 10); /* none is "max" or -1 */
	if (quota_us <= 0)
		return UINT64_MAX;
	uint64_t period_us = strtoull(rest, NULL, 10);
	if (!unified)
		period_us = strtoull(host_file_text(directory, "cpu.cfs_period_us").text, NULL, 10);
	return period_us ? howmany((uint64_t)quota_us * CPU_PERIOD_US, period_us) : UINT64_MAX;
}

static uint64_t least_limit(enum controller controller, uint64_t (*read_limit)(const char *, bool unified))
{
	bool unified;
	uint64_t least = UINT64_MAX;
	for (const char *at = own_path(controller, &unified); at && path_below(at, CGROUP_ROOT);
	     at = path_parent(at)) {
		uint64_t limit = read_limit(at, unified);
		least = MIN(least, limit);
	}
	return least;
}

uint64_t cgroup_own_memory_limit(void)
{
	return least_limit(CONTROLLER_MEMORY, read_memory_limit);
}

uint64_t cgroup_own_cpu_quota(void)
{
	return least_limit(CONTROLLER_CPU, read_cpu_quota);
}

/* Whether a file such as memory.high or io.max has a number where it could have "max". A word with a colon
 * names a device, and some kernels show no limit on huge pages as a vast one. */
static bool names_a_limit(struct file_text file)
{
	char *text = file.text;
	for (const char *word; (word = strsep(&text, " =\n"));)
		if (*word >= '0' && *word <= '9' && !strchr(word, ':') &&
		    strtoull(word, NULL, 10) < 1ULL << 62)
			return true;
	return false;
}

static bool restricts(const char *directory, const char *name)
{
	/* A file whose text does not match is a restriction. */
	static const char *const defaults[][2] = {
		{ "cpu.max", "max *" },
		{ "cpu.weight", "100" },
		{ "cpu.idle", "0" },
		{ "cpuset.cpus", "" },
		{ "cpuset.mems", "" },
		{ "io.weight", "default 100" },
		{ "io.bfq.weight", "default 100" },
		{ "io.prio.class", "no-change" },
		{ "memory.oom.group", "0" },
		{ "memory.zswap.writeback", "1" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(defaults); i++) {
		if (strcmp(name, defaults[i][0]) != 0)
			continue;
		struct file_text file = host_file_text(directory, name);
		size_t size = strlen(file.text);
		if (size && file.text[size - 1] == '\n')
			file.text[size - 1] = '\0';
		return fnmatch(defaults[i][1], file.text, 0) != 0;
	}
	/* Every controller names its limits so, and that covers those of later kernels too. */
	bool is_limit = !fnmatch("*.max", name, 0) || !fnmatch("*.high", name, 0);
	return is_limit && names_a_limit(host_file_text(directory, name));
}

/* Whether a group of version 2 holds its processes to anything that its parent does not. */
static bool has_own_limits(const char *directory)
{
	AUTO_DIR files = opendir(directory);
	for (const struct dirent *file; (file = directory_next(files));)
		if (restricts(directory, file->d_name))
			return true;
	return !files;
}

static bool can_have_children(const char *parent, bool unified, enum controller controller)
{
	if (access(parent, W_OK) || access(path_join(parent, "cgroup.procs"), W_OK))
		return false;
	return !unified || cgroup_list_has(host_file_text(parent, "cgroup.subtree_control").text,
					   controller_names[controller]);
}

struct cgroup cgroup_find_place(enum controller controller, const char *name)
{
	struct cgroup cgroup = { 0 };
	const char *parent = own_path(controller, &cgroup.unified);
	/* In version 2 a group with processes has no controllers to hand down. A sibling will do, unless that
	 * would shed a limit. */
	if (cgroup.unified && !can_have_children(parent, true, controller) && !has_own_limits(parent))
		parent = path_parent(parent);
	if (parent && can_have_children(parent, cgroup.unified, controller))
		*APPEND(cgroup.directories, cgroup.count) =
			(struct cgroup_directory){ cgroup.unified ? "" : controller_names[controller], parent,
						   path_join(parent, name) };
	return cgroup;
}

bool cgroup_try_limit(const struct cgroup *cgroup, enum controller controller, uint64_t limit)
{
	if (!cgroup->count || !cgroup_make(cgroup->directories))
		return false;
	json_int_t amount = (json_int_t)limit;
	json_auto_t *resources = NULL;
	if (controller == CONTROLLER_CPU)
		resources = json_pack("{s{sI si}}", "cpu", "quota", amount, "period", CPU_PERIOD_US);
	else
		resources = json_pack("{s{sI sI}}", "memory", "limit", amount, "swap", amount);
	if (cgroup_limit(cgroup, must_have(resources))) {
		error_take();
		return false;
	}
	/* A host that keeps no account of swap can at least be told not to swap, in version 1. */
	const char *path = cgroup->directories->path;
	if (controller == CONTROLLER_MEMORY && !*host_file_text(path, "memory.memsw.limit_in_bytes").text)
		cgroup_write(path, "memory.swappiness", "0");
	return true;
}
