/* Mounts a container's trees into a jail that is already running. */
#include "cmd/oci/staging.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>

#include "cmd/fatal.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/pod.h"
#include "cmd/oci/request.h"
#include "cmd/oci/userns.h"
#include "host/file.h"
#include "hostfilter/host.h"

#define JAILED_STAGING "/0" /* a jail's first grant */

static const char *directory_of(const struct record *r)
{
	return record_path(r->root, pod_owner(r), text_of(STAGING_NAME "/%s", r->id));
}

void staging_open_id_maps(struct sources *sources, int userns)
{
	for (struct source *source = sources->list; source < sources->list + sources->count; source++) {
		if (!source->maps_ids)
			continue;
		if (!source->mappings && userns < 0)
			fatal("the id-mapped mount at %s needs mappings, or a container with a user "
			      "namespace",
			      source->destination);
		source->userns =
			source->mappings ? userns_make(source->mappings) : fcntl(userns, F_DUPFD_CLOEXEC, 0);
	}
}

void staging_close_id_maps(const struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		if (sources->list[i].maps_ids)
			close(sources->list[i].userns);
}

static void map_ids(int tree, const struct source *source)
{
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = source->userns };
	if (mount_setattr(tree, "", AT_EMPTY_PATH | (source->maps_recursively ? AT_RECURSIVE : 0), &map,
			  sizeof map))
		fatal("cannot map the ids of \"%s\": %m; that needs root, and a file system that supports it",
		      source->path);
}

int staging_copy_tree(const struct source *source)
{
	struct mount_attr limits = {
		.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (source->writable ? 0 : MOUNT_ATTR_RDONLY),
		.propagation = source->follows_host ? MS_SLAVE : MS_PRIVATE,
	};
	int tree = open_tree(AT_FDCWD, source->path,
			     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (source->recursive ? AT_RECURSIVE : 0));
	if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &limits, sizeof limits))
		fatal("cannot mount \"%s\" at %s: %m", source->path, source->destination);
	if (source->maps_ids)
		map_ids(tree, source);
	return tree;
}

/* Returns a copy of the source's tree, having made its mount point. */
static int prepare(const struct source *source, const char *point)
{
	struct stat status;
	struct statfs fs;
	int tree = staging_copy_tree(source);
	if (fstat(tree, &status) || fstatfs(tree, &fs))
		fatal("cannot examine \"%s\": %m", source->path);
	if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
		fatal("the host device %s is not supported: the sandbox has only devices of its own",
		      source->path);
	if (fs.f_type == PROC_SUPER_MAGIC)
		fatal("a mount of the host's %s is not supported: it lies outside the sandbox", source->path);
	if (S_ISDIR(status.st_mode) ? mkdir(point, 0700) : mknod(point, S_IFREG | 0600, 0))
		fatal("cannot make \"%s\": %m", point);
	return tree;
}

/* There is no way back from another mount namespace to the same root and directory, so a child goes. */
static _Noreturn void mount_in_jail(const struct record *r, const struct sources *sources)
{
	hooks_run_in_container(r);
	umask(0);
	const char *directory = directory_of(r);
	int *trees = must_have(calloc(sources->count, sizeof *trees));
	if (mkdir(directory, STAGING_MODE))
		fatal("cannot make \"%s\": %m", directory);
	for (size_t i = 0; i < sources->count; i++)
		trees[i] = prepare(&sources->list[i], text_of("%s/%s", directory, sources->list[i].name));

	/* Once the staging area itself is read-only, the sentry cannot lay a trap there for a later
	 * container. */
	int sentry = HOST(pidfd_open, (long)r->sentry.pid, 0L);
	if (!host_process_lives(r->sentry) || setns(sentry, CLONE_NEWNS) ||
	    mount_setattr(AT_FDCWD, JAILED_STAGING, 0, &(struct mount_attr){ MOUNT_ATTR_RDONLY },
			  sizeof(struct mount_attr))) {
		const char *cause = text_of("%m");
		container_need_sentry(r);
		fatal("cannot enter the jail of %s: %s", r->sandbox, cause);
	}
	for (size_t i = 0; i < sources->count; i++)
		if (move_mount(trees[i], "", AT_FDCWD,
			       text_of(JAILED_STAGING "/%s/%s", r->id, sources->list[i].name),
			       MOVE_MOUNT_F_EMPTY_PATH))
			fatal("cannot mount \"%s\" in the jail: %m", sources->list[i].path);
	_exit(0);
}

void staging_mount(const struct record *r, const struct sources *sources)
{
	if (userns_fork(r))
		mount_in_jail(r, sources);
}

void staging_clear(const struct record *r)
{
	if (!host_tree_remove(directory_of(r)))
		fatal("cannot remove \"%s\": %m", directory_of(r));
}
