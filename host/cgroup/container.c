/* The cgroups of containers, under /sys/fs/cgroup. A hybrid host's version 2 tree has no controllers, and is
 * left alone. */
#include "host/cgroup/container.h"

#include <unistd.h>

#include "common/clock.h"
#include "host/cgroup/resources.h"
#include "host/cgroup/systemd.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define UNIFIED "unified"
enum { FILE_BYTES_MAX = 64 << 10, REMOVE_TRIES = 5000, REMOVE_PAUSE_US = 2000 };

static char *read_file(const char *directory, const char *file)
{
	char *path = text_of("%s/%s", directory, file),
	     *text = path_read(path, FILE_BYTES_MAX, &(size_t){ 0 });
	free(path);
	return text;
}

static bool write_file(const char *directory, const char *file, const char *text)
{
	return host_file_write(text_of("%s/%s", directory, file), text);
}

static bool is_unified(const json_t *cgroup)
{
	return field_true(cgroup, UNIFIED);
}

/* A relative path is taken from the runtime's own cgroup; in version 2 from the one above, since a cgroup
 * with processes has no controllers to hand down. */
static const char *place_in(const char *mount, const char *own, const char *path, bool unified)
{
	return path_join(mount, path_join(unified ? path_parent(own) : own, path) + 1);
}

/* Whether it has processes, or cgroups below it. */
static bool is_in_use(const char *directory)
{
	struct stat status;
	const char *tenants = read_file(directory, "cgroup.procs");
	return tenants && (*tenants || (!stat(directory, &status) && status.st_nlink > 2));
}

json_t *container_cgroup_plan(const json_t *config, const char *id, bool systemd)
{
	bool unified = path_mode(CGROUP_ROOT "/cgroup.controllers", 0);
	const char *path = field_string(config, "linux.cgroupsPath") ?: "";
	json_t *directories = json_array();
	json_t *cgroup = json_pack("{sb so}", UNIFIED, unified, "directories", directories);
	if (systemd) {
		json_t *scope = systemd_scope_of(*path ? path : text_of(":sentry-oci:%s", id));
		json_object_set_new(cgroup, "scope", scope);
		/* systemd owns the scope's own settings, and would reset them. */
		path = text_of("%s/container", field_required(scope, "path"));
	}
	path = *path ? path : id;
	if (strstr(text_of("/%s/", path), "/../") || !path_join("/", path)[1])
		fatal("linux.cgroupsPath \"%s\" does not name a cgroup of the container's own", path);

	for (char *text = read_file("/proc/self", "cgroup"), *line; (line = strsep(&text, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (!line || !*controllers != unified)
			continue;
		const char *mount = path_join(
			CGROUP_ROOT, strchr(controllers, '=') ? strchr(controllers, '=') + 1 : controllers);
		if (!path_mode(mount, 0))
			continue;
		const char *directory = place_in(mount, line, path, unified);
		if (is_in_use(directory))
			fatal("the cgroup %s is in use", directory);
		json_array_append_new(directories,
				      json_pack("{ss so so}", "controllers", controllers, "mount",
						json_lossy(mount), "path", json_lossy(directory)));
	}
	resources_settings(field_object(config, "linux.resources"), unified); /* for its refusals */
	return cgroup;
}

/* In version 1 a new cpuset admits nobody until it has CPUs and memory. */
static void inherit_cpuset(const char *directory)
{
	static const char *const files[] = { "cpuset.cpus", "cpuset.mems" };
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *own = read_file(directory, files[i]);
		if (own && *own == '\n')
			write_file(directory, files[i], read_file(path_parent(directory), files[i]) ?: "");
	}
}

static void hand_down_controllers(const char *directory)
{
	static const char *const controllers[] = { "+cpu", "+cpuset", "+io", "+memory", "+pids" };
	/* One that is missing matters only if it is needed. */
	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
		write_file(path_parent(directory), "cgroup.subtree_control", controllers[i]);
}

/* Steps down from a hierarchy's mount to the container's directory. NULL starts and ends the walk. */
static const char *step_down(const json_t *hierarchy, const char *at)
{
	const char *path = field_required(hierarchy, "path");
	size_t done = strlen(at ?: field_required(hierarchy, "mount"));
	return path[done] ? text_of("%.*s", (int)(strchrnul(path + done + 1, '/') - path), path) : NULL;
}

static bool make_path(const json_t *hierarchy)
{
	for (const char *at = NULL; (at = step_down(hierarchy, at));) {
		if (mkdir(at, 0755) && errno != EEXIST)
			return false;
		if (strstr(field_string(hierarchy, "controllers"), "cpuset"))
			inherit_cpuset(at);
	}
	return true;
}

void container_cgroup_enter(json_t *cgroup)
{
	bool unified = is_unified(cgroup);
	if (field(cgroup, "scope"))
		systemd_scope_enter(field(cgroup, "scope"));
	field_for_each(hierarchy, cgroup, "directories") {
		const char *path = field_required(hierarchy, "path");
		/* Moving one thread, as version 1 can, spares the host a lock that takes milliseconds. */
		bool entered =
			make_path(hierarchy) && write_file(path, unified ? "cgroup.procs" : "tasks", "0");
		if (!entered && errno != EACCES && errno != EPERM && errno != EROFS)
			fatal("cannot enter the cgroup %s: %m", path);
		for (const char *at = NULL; unified && entered && (at = step_down(hierarchy, at));)
			hand_down_controllers(at);
	}
}

void container_cgroup_adopt(json_t *cgroup, pid_t pid)
{
	field_for_each(hierarchy, cgroup, "directories")
		if (!write_file(field_required(hierarchy, "path"), "cgroup.procs", text_of("%d", pid)) &&
		    errno != ENOENT)
			fatal("cannot enter the cgroup %s: %m", field_required(hierarchy, "path"));
}

/* Whether a list of controllers, such as "cpu,cpuacct", has the one with which a file's name starts. */
static bool governs(const char *controllers, const char *file)
{
	size_t wanted = strcspn(file, ".");
	for (size_t length; *controllers; controllers += length + (controllers[length] == ',')) {
		length = strcspn(controllers, ",");
		if (length == wanted && !memcmp(controllers, file, wanted))
			return true;
	}
	return false;
}

static const char *directory_of(json_t *cgroup, const char *file)
{
	field_for_each(hierarchy, cgroup, "directories")
		if (is_unified(cgroup) || governs(field_string(hierarchy, "controllers"), file))
			return field_required(hierarchy, "path");
	errno = ENOENT;
	return NULL;
}

void container_cgroup_limit(json_t *cgroup, const json_t *resources)
{
	const struct setting *settings = resources_settings(resources, is_unified(cgroup));
	if (field(cgroup, "scope"))
		systemd_scope_weigh(field(cgroup, "scope"), settings);
	for (const struct setting *s = settings; s->file; s++) {
		const char *directory = directory_of(cgroup, s->file);
		if ((!directory || !write_file(directory, s->file, s->value)) &&
		    !(s->optional && errno == ENOENT))
			fatal("cannot set the cgroup's %s to %s: %m", s->file, s->value);
	}
}

/* The number in one of its files: after `label`, if that has many. */
static int64_t figure(json_t *cgroup, const char *file, const char *label)
{
	const char *directory = directory_of(cgroup, file);
	char *text = directory ? read_file(directory, file) : NULL, *at = text ? strstr(text, label) : NULL;
	int64_t value = at ? strtol(at + strlen(label), NULL, 10) : 0;
	free(text);
	return value;
}

struct cgroup_figures container_cgroup_figures(json_t *cgroup)
{
	bool unified = is_unified(cgroup);
	return (struct cgroup_figures){
		unified ? figure(cgroup, "cpu.stat", "usage_usec ") * (int64_t)NS_PER_US
			: figure(cgroup, "cpuacct.usage", ""),
		figure(cgroup, unified ? "memory.current" : "memory.usage_in_bytes", ""),
		figure(cgroup, unified ? "memory.peak" : "memory.max_usage_in_bytes", ""),
		figure(cgroup, unified ? "memory.max" : "memory.limit_in_bytes", ""),
		figure(cgroup, unified ? "memory.events" : "memory.oom_control", "\noom_kill "),
	};
}

json_t *container_cgroup_from_root(const json_t *cgroup)
{
	json_t *copy = must_have(json_deep_copy(cgroup));
	field_for_each(hierarchy, copy, "directories")
		json_object_set_new(hierarchy, "path", json_string(field_required(hierarchy, "path") + 1));
	return copy;
}

void container_cgroup_remove(json_t *cgroup)
{
	int tries = REMOVE_TRIES;
	field_for_each(hierarchy, cgroup, "directories") {
		const char *path = field_required(hierarchy, "path");
		while (rmdir(path) && errno == EBUSY) {
			if (!tries--)
				fatal("cannot remove the cgroup %s: %m", path);
			usleep(REMOVE_PAUSE_US);
		}
		if (field(cgroup, "scope"))
			rmdir(path_parent(path));
	}
}
