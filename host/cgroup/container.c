/* Places, enters and records the cgroups of containers. A hybrid host's version 2 tree has no controllers,
 * and is left alone. */
#include "host/cgroup/container.h"

#include "host/cgroup/systemd.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

/* Whether it has processes, or cgroups below it. */
static bool is_in_use(const char *directory)
{
	struct stat status;
	return *host_file_text(directory, "cgroup.procs").text ||
	       (!stat(directory, &status) && status.st_nlink > 2);
}

/* A relative path is taken from the runtime's own cgroup; in version 2 from the one above, since a cgroup
 * with processes has no controllers to hand down. */
static int place(struct cgroup *cgroup, const char *path)
{
	if (strstr(text_of("/%s/", path), "/../") || !path_join("/", path)[1])
		return error_set("linux.cgroupsPath \"%s\" does not name a cgroup of the container's own",
				 path);
	cgroup_for_each(own, cgroup_memberships()) {
		bool unified = !*own->controllers;
		if (unified != cgroup->unified || !path_mode(own->base, 0))
			continue;
		const char *start = unified ? path_parent(own->path) : own->path;
		const char *directory = path_join(own->base, path_join(start, path) + 1);
		if (is_in_use(directory))
			return error_set("the container's cgroup is not empty: %s is in use", directory);
		*APPEND(cgroup->directories, cgroup->count) =
			(struct cgroup_directory){ own->controllers, own->base, directory };
	}
	return 0;
}

struct cgroup *container_cgroup_plan(const json_t *config, const char *id, bool systemd)
{
	struct cgroup *cgroup = must_have(calloc(1, sizeof *cgroup));
	cgroup->unified = path_mode(CGROUP_ROOT "/cgroup.controllers", 0);
	const char *path = field_string(config, "linux.cgroupsPath") ?: "";
	if (systemd) {
		cgroup->scope = systemd_scope_of(*path ? path : text_of(":sentry-oci:%s", id));
		if (!cgroup->scope)
			return NULL;
		/* systemd owns the scope's own settings, and would reset them. */
		path = text_of("%s/container", field_required(cgroup->scope, "path"));
	}
	if (place(cgroup, *path ? path : id))
		return NULL;
	if (cgroup_is_frozen(cgroup)) {
		error_set("container's cgroup unexpectedly frozen; thaw it, or name another");
		return NULL;
	}
	/* Limits that cannot be set are refused before anything is made. */
	return resources_settings(field_object(config, "linux.resources"), cgroup->unified) ? cgroup : NULL;
}

/* Enables the controllers of version 2 in each ancestor, from the top. One that is missing matters only if it
 * is needed. */
static void hand_down_controllers(const struct cgroup_directory *directory)
{
	static const char *const controllers[] = { "+cpu", "+cpuset", "+io", "+memory", "+pids" };
	const char *path = directory->path;
	for (const char *end = path + strlen(directory->base); end; end = strchr(end + 1, '/'))
		for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
			cgroup_write(text_of("%.*s", (int)(end - path), path), "cgroup.subtree_control",
				     controllers[i]);
}

int container_cgroup_enter(const struct cgroup *cgroup)
{
	if (systemd_scope_enter(cgroup->scope))
		return -1;
	cgroup_for_each(directory, cgroup) {
		bool entered = cgroup_make(directory) && cgroup_join(directory, 0);
		if (!entered && errno != EACCES && errno != EPERM && errno != EROFS)
			return error_set("cannot enter the cgroup %s: %m", directory->path);
		if (!entered) /* or limits would be set on an empty cgroup */
			rmdir(directory->path);
		if (entered && cgroup->unified)
			hand_down_controllers(directory);
	}
	return 0;
}

int container_cgroup_adopt(const struct cgroup *cgroup, pid_t pid)
{
	cgroup_for_each(directory, cgroup)
		if (!cgroup_join(directory, pid) && errno != ENOENT)
			return error_set("cannot enter the cgroup %s: %m", directory->path);
	return 0;
}

int container_cgroup_move_all(const struct cgroup *from, const struct cgroup *to)
{
	enum { LIST_BYTES_MAX = 1 << 20 };
	cgroup_for_each(source, from) {
		char *list =
			path_read(path_join(source->path, "cgroup.procs"), LIST_BYTES_MAX, &(size_t){ 0 });
		for (pid_t pid; list && (pid = (pid_t)strtol(list, &list, 10));)
			cgroup_for_each(target, to)
				if (!cgroup_join(target, pid) && errno != ENOENT && errno != ESRCH)
					return error_set("cannot enter the cgroup %s: %m", target->path);
	}
	return 0;
}

static void remove_children(const char *path)
{
	struct stat status;
	AUTO_DIR children = !stat(path, &status) && status.st_nlink > 2 ? opendir(path) : NULL;
	for (const struct dirent *child; (child = directory_next(children));) {
		if (child->d_type != DT_DIR)
			continue;
		remove_children(path_join(path, child->d_name));
		rmdir(path_join(path, child->d_name));
	}
}

int container_cgroup_remove(const struct cgroup *cgroup)
{
	if (!cgroup)
		return 0;
	cgroup_for_each(directory, cgroup)
		remove_children(directory->path);
	return cgroup_remove(cgroup);
}

struct cgroup *container_cgroup_from_root(const struct cgroup *cgroup)
{
	struct cgroup *copy = must_have(calloc(1, sizeof *copy));
	copy->unified = cgroup->unified;
	cgroup_for_each(directory, cgroup)
		*APPEND(copy->directories, copy->count) =
			(struct cgroup_directory){ directory->controllers, .path = directory->path + 1 };
	return copy;
}

json_t *container_cgroup_to_json(const struct cgroup *cgroup)
{
	json_t *directories = json_array();
	cgroup_for_each(directory, cgroup)
		json_array_append_new(directories,
				      json_pack("{ss so so}", "controllers", directory->controllers, "mount",
						json_lossy(directory->base), "path",
						json_lossy(directory->path)));
	return json_pack("{sb so sO*}", "unified", cgroup->unified, "directories", directories, "scope",
			 cgroup->scope);
}

struct cgroup *container_cgroup_from_json(const json_t *object)
{
	struct cgroup *cgroup = must_have(calloc(1, sizeof *cgroup));
	cgroup->unified = field_true(object, "unified");
	cgroup->scope = field_object(object, "scope");
	field_for_each(item, object, "directories")
		*APPEND(cgroup->directories, cgroup->count) =
			(struct cgroup_directory){ field_string(item, "controllers") ?: "",
						   field_required(item, "mount"),
						   field_required(item, "path") };
	return error_status() ? NULL : cgroup;
}
