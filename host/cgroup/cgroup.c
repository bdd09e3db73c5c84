/* The files of cgroups, under /sys/fs/cgroup. */
#include "host/cgroup/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "host/path.h"
#include "host/say.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

enum { SETTING_BYTES_MAX = 8192, REMOVE_TRIES = 5000, REMOVE_PAUSE_US = 2000 };

static const char *const controller_names[CONTROLLER_COUNT] = { "memory", "cpu" };

/* "" if it cannot be read. */
static char *read_setting(const char *directory, const char *name)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", directory, name);
	return path_read(path, SETTING_BYTES_MAX, &(size_t){ 0 }) ?: text_of("%s", "");
}

static bool write_setting(const struct cgroup *group, const char *name, const char *text)
{
	int fd = open(path_join(group->directory, name), O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	bool written = write(fd, text, strlen(text)) >= 0;
	close(fd);
	return written;
}

static bool lists(char *words, const char *wanted)
{
	for (const char *word; (word = strsep(&words, ", \n"));)
		if (!strcmp(word, wanted))
			return true;
	return false;
}

/* Each line is ID:CONTROLLERS:PATH. Version 2 lists no controllers, and serves those that no other has. */
static struct cgroup own_group(enum controller controller)
{
	const char *name = controller_names[controller];
	static const char *memberships;
	if (!memberships)
		memberships = read_setting("/proc/self", "cgroup");
	struct cgroup found = { 0 };
	for (char *text = text_of("%s", memberships), *line; (line = strsep(&text, "\n"));) {
		strsep(&line, ":");
		char *controllers = strsep(&line, ":");
		if (!line || strstr(line, "/.."))
			continue;
		if (!*controllers)
			found = (struct cgroup){ path_join(CGROUP_ROOT, line + 1), true };
		else if (lists(controllers, name))
			return (struct cgroup){ path_join(path_join(CGROUP_ROOT, name), line + 1) };
	}
	return found;
}

/* UINT64_MAX for "max", and for a file that is not there. */
static uint64_t read_limit(const char *directory, const char *name)
{
	char *text = read_setting(directory, name);
	uint64_t limit = strtoull(text, NULL, 10) ?: UINT64_MAX;
	free(text);
	return limit;
}

uint64_t cgroup_own_memory_limit(void)
{
	struct cgroup own = own_group(CONTROLLER_MEMORY);
	uint64_t least = UINT64_MAX;
	for (char *at = own.directory; at && path_below(at, CGROUP_ROOT); at = path_parent(at)) {
		uint64_t limit = read_limit(at, own.unified ? "memory.max" : "memory.limit_in_bytes");
		least = MIN(least, limit);
	}
	return least;
}

/* In microseconds of each CPU_PERIOD_US, rounded up; UINT64_MAX for none. */
static uint64_t read_cpu_quota(const char *directory, bool unified)
{
	char *rest, *text = read_setting(directory, unified ? "cpu.max" : "cpu.cfs_quota_us");
	int64_t quota_us = strtoll(text, &rest, 10); /* none is "max" or -1 */
	uint64_t period_us = strtoull(rest, NULL, 10);
	free(text);
	if (quota_us <= 0)
		return UINT64_MAX;
	if (!unified)
		period_us = read_limit(directory, "cpu.cfs_period_us");
	if (!period_us || period_us == UINT64_MAX)
		return UINT64_MAX;
	return howmany((uint64_t)quota_us * CPU_PERIOD_US, period_us);
}

uint64_t cgroup_own_cpu_quota(void)
{
	struct cgroup own = own_group(CONTROLLER_CPU);
	uint64_t least = UINT64_MAX;
	for (char *at = own.directory; at && path_below(at, CGROUP_ROOT); at = path_parent(at)) {
		uint64_t quota_us = read_cpu_quota(at, own.unified);
		least = MIN(least, quota_us);
	}
	return least;
}

/* Whether a file such as memory.high or io.max has a number where it could have "max". A word with a colon
 * names a device, and some kernels show no limit on huge pages as a vast one. */
static bool names_a_limit(char *text)
{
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
		char *text = read_setting(directory, name);
		size_t size = strlen(text);
		if (size && text[size - 1] == '\n')
			text[size - 1] = '\0';
		return fnmatch(defaults[i][1], text, 0) != 0;
	}
	/* Every controller names its limits so, and that covers those of later kernels too. */
	bool is_limit = !fnmatch("*.max", name, 0) || !fnmatch("*.high", name, 0);
	return is_limit && names_a_limit(read_setting(directory, name));
}

/* Whether a group of version 2 holds its processes to anything that its parent does not. */
static bool has_own_limits(const char *directory)
{
	DIR *files = opendir(directory);
	if (!files)
		return true;
	bool found = false;
	for (const struct dirent *file; !found && (file = readdir(files));)
		found = restricts(directory, file->d_name);
	closedir(files);
	return found;
}

static bool can_have_children(const struct cgroup *parent, enum controller controller)
{
	if (access(parent->directory, W_OK) || access(path_join(parent->directory, "cgroup.procs"), W_OK))
		return false;
	return !parent->unified ||
	       lists(read_setting(parent->directory, "cgroup.subtree_control"), controller_names[controller]);
}

struct cgroup cgroup_find_place(enum controller controller, const char *name)
{
	struct cgroup parent = own_group(controller);
	/* In version 2 a group with processes has no controllers to hand down. A sibling will do, unless that
	 * would shed a limit. */
	if (parent.unified && !can_have_children(&parent, controller) && !has_own_limits(parent.directory))
		parent.directory = path_parent(parent.directory);
	if (!parent.directory || !can_have_children(&parent, controller))
		return (struct cgroup){ 0 };
	return (struct cgroup){ path_join(parent.directory, name), parent.unified };
}

static bool limit_memory(const struct cgroup *group, const char *bytes)
{
	if (!write_setting(group, group->unified ? "memory.max" : "memory.limit_in_bytes", bytes))
		return false;
	/* A host that keeps no account of swap has neither file. */
	if (group->unified)
		write_setting(group, "memory.swap.max", "0");
	else if (!write_setting(group, "memory.memsw.limit_in_bytes", bytes))
		write_setting(group, "memory.swappiness", "0");
	return true;
}

bool cgroup_make(const struct cgroup *group, enum controller controller, uint64_t limit)
{
	if (!group->directory || (mkdir(group->directory, 0755) && errno != EEXIST))
		return false;
	if (controller == CONTROLLER_MEMORY)
		return limit_memory(group, text_of("%lu", limit));
	if (group->unified)
		return write_setting(group, "cpu.max", text_of("%lu %d", limit, CPU_PERIOD_US));
	return write_setting(group, "cpu.cfs_period_us", text_of("%d", CPU_PERIOD_US)) &&
	       write_setting(group, "cpu.cfs_quota_us", text_of("%lu", limit));
}

/* Moving one thread, where that can be done, spares the host a lock that takes milliseconds. */
bool cgroup_join(const struct cgroup *group)
{
	return write_setting(group, group->unified ? "cgroup.procs" : "tasks", "0");
}

bool cgroup_has_killed(const struct cgroup *group)
{
	char *events =
		read_setting(group->directory, group->unified ? "memory.events" : "memory.oom_control");
	const char *count = strstr(events, "\noom_kill ");
	bool killed = count && count[strlen("\noom_kill ")] != '0';
	free(events);
	return killed;
}

void cgroup_remove(const struct cgroup *group)
{
	for (int tries = REMOVE_TRIES; tries && group->directory && rmdir(group->directory) && errno == EBUSY;
	     tries--)
		usleep(REMOVE_PAUSE_US);
}
