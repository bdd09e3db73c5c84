/* Makes, joins, limits, reads and removes cgroups, through their files under /sys/fs/cgroup. */
#include "host/cgroup/cgroup.h"

#include <unistd.h>

#include "common/clock.h"
#include "host/cgroup/systemd.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

enum { MEMBERSHIPS_BYTES_MAX = 64 << 10, REMOVE_TRIES = 5000, REMOVE_PAUSE_US = 2000 };

/* Each line is ID:CONTROLLERS:PATH. A hierarchy without controllers has "name=NAME" in their place. */
const struct cgroup *cgroup_memberships(void)
{
	static struct cgroup own;
	static char *text;
	if (text)
		return &own;
	text = path_read("/proc/self/cgroup", MEMBERSHIPS_BYTES_MAX, &(size_t){ 0 });
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (!line)
			continue;
		const char *equals = strchr(controllers, '=');
		const char *mount = path_join(CGROUP_ROOT, equals ? equals + 1 : controllers);
		*APPEND(own.directories, own.count) = (struct cgroup_directory){ controllers, mount, line };
	}
	return &own;
}

bool cgroup_list_has(const char *controllers, const char *name)
{
	size_t wanted = strcspn(name, ".");
	for (size_t length; *controllers; controllers += length + (controllers[length] != '\0')) {
		length = strcspn(controllers, ", \n");
		if (length == wanted && !memcmp(controllers, name, wanted))
			return true;
	}
	return false;
}

bool cgroup_write(const char *directory, const char *file, const char *text)
{
	return host_file_write(text_of("%s/%s", directory, file), text);
}

/* In version 1 a new cpuset admits nobody until it has CPUs and memory. */
static void inherit_if_empty(const char *directory, const char *file)
{
	if (*host_file_text(directory, file).text == '\n')
		cgroup_write(directory, file, host_file_text(path_parent(directory), file).text);
}

bool cgroup_make(const struct cgroup_directory *directory)
{
	for (const char *end = directory->path + strlen(directory->base); *end;) {
		end = strchrnul(end + 1, '/');
		const char *step = text_of("%.*s", (int)(end - directory->path), directory->path);
		if (mkdir(step, 0755) && errno != EEXIST)
			return false;
		if (cgroup_list_has(directory->controllers, "cpuset")) {
			inherit_if_empty(step, "cpuset.cpus");
			inherit_if_empty(step, "cpuset.mems");
		}
	}
	return true;
}

/* Moving one thread, as version 1 can, spares the host a lock that takes milliseconds. */
bool cgroup_join(const struct cgroup_directory *directory, pid_t pid)
{
	bool one_thread = !pid && *directory->controllers;
	return cgroup_write(directory->path, one_thread ? "tasks" : "cgroup.procs", text_of("%d", pid));
}

/* The directory that has a file. NULL, with errno set, if its controller has none. */
static const char *directory_of(const struct cgroup *cgroup, const char *file)
{
	cgroup_for_each(directory, cgroup)
		if (cgroup->unified || cgroup_list_has(directory->controllers, file))
			return directory->path;
	errno = ENOENT;
	return NULL;
}

static bool write_setting(const struct cgroup *cgroup, const struct setting *s)
{
	const char *directory = directory_of(cgroup, s->file);
	bool written = directory && cgroup_write(directory, s->file, s->value);
	return written || (s->optional && errno == ENOENT);
}

static int refuse_setting(const struct setting *s)
{
	if (errno == ENOENT)
		return error_set(
			"cannot set the cgroup's %s to %s: the host lacks it, or has not delegated its "
			"controller to this user",
			s->file, s->value);
	return error_set("cannot set the cgroup's %s to %s: %m", s->file, s->value);
}

/* Settings that are refused for their order are tried again, for as long as others succeed. */
int cgroup_limit(const struct cgroup *cgroup, const json_t *resources)
{
	struct setting *settings = resources_settings(resources, cgroup->unified);
	if (!settings || systemd_scope_limit(cgroup->scope, settings))
		return -1;
	while (settings->file) {
		struct setting *s = settings, *refused_end = settings;
		for (; s->file; s++) {
			if (write_setting(cgroup, s))
				continue;
			if (errno != EINVAL || !s->depends_on_others)
				return refuse_setting(s);
			*refused_end++ = *s;
		}
		if (refused_end == s)
			return refuse_setting(settings);
		refused_end->file = NULL;
	}
	return 0;
}

/* The number that follows `label` in a file, which has a name in each version. */
static int64_t figure(const struct cgroup *cgroup, const char *in_version_1, const char *in_version_2,
		      const char *label)
{
	const char *name = cgroup->unified ? in_version_2 : in_version_1;
	const char *directory = directory_of(cgroup, name);
	if (!directory)
		return 0;
	struct file_text file = host_file_text(directory, name);
	const char *at = strstr(file.text, label);
	return at ? strtol(at + strlen(label), NULL, 10) : 0;
}

void cgroup_complete_bandwidth(const struct cgroup *cgroup, json_t *resources)
{
	json_t *cpu = field_object(resources, "cpu");
	int64_t quota = field_number(cpu, "quota"), period = field_number(cpu, "period");
	if (!quota && !period)
		return;
	if (!quota)
		quota = figure(cgroup, "cpu.cfs_quota_us", "cpu.max", "");
	if (!period)
		period = figure(cgroup, "cpu.cfs_period_us", "cpu.max", cgroup->unified ? " " : "");
	json_object_set_new(cpu, "quota", json_integer(quota));
	json_object_set_new(cpu, "period", json_integer(period));
}

/* A cgroup that is yet to be made would be frozen by those above it, too. */
bool cgroup_is_frozen(const struct cgroup *cgroup)
{
	const char *file = cgroup->unified ? "cgroup.freeze" : "freezer.self_freezing";
	const char *directory = directory_of(cgroup, file);
	for (; directory && strlen(directory) > strlen(CGROUP_ROOT); directory = path_parent(directory))
		if (*host_file_text(directory, file).text == '1')
			return true;
	return false;
}

int cgroup_thaw(const struct cgroup *cgroup)
{
	if (!cgroup_is_frozen(cgroup))
		return 0;
	const char *file = cgroup->unified ? "cgroup.freeze" : "freezer.state";
	const char *directory = directory_of(cgroup, file);
	cgroup_write(directory, file, cgroup->unified ? "0" : "THAWED");
	if (cgroup_is_frozen(cgroup))
		return error_set("a cgroup above %s is frozen; thaw that first", directory);
	return 0;
}

int64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
	return figure(cgroup, "memory.oom_control", "memory.events", "\noom_kill ");
}

struct cgroup_figures cgroup_figures(const struct cgroup *cgroup)
{
	int64_t cpu = figure(cgroup, "cpuacct.usage", "cpu.stat", cgroup->unified ? "usage_usec " : "");
	return (struct cgroup_figures){
		.cpu_ns = cgroup->unified ? cpu * (int64_t)NS_PER_US : cpu,
		.memory_bytes = figure(cgroup, "memory.usage_in_bytes", "memory.current", ""),
		.memory_peak_bytes = figure(cgroup, "memory.max_usage_in_bytes", "memory.peak", ""),
		.memory_limit_bytes = figure(cgroup, "memory.limit_in_bytes", "memory.max", ""),
		.oom_kills = cgroup_oom_kills(cgroup),
	};
}

int cgroup_remove(const struct cgroup *cgroup)
{
	if (!cgroup)
		return 0;
	int tries = REMOVE_TRIES;
	cgroup_for_each(directory, cgroup) {
		while (rmdir(directory->path) && errno == EBUSY) {
			if (!tries--)
				return error_set("cannot remove the cgroup %s: %m", directory->path);
			usleep(REMOVE_PAUSE_US);
		}
		if (cgroup->scope)
			systemd_scope_remove(path_parent(directory->path), cgroup->unified);
	}
	return 0;
}
