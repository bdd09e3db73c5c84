/* The jail's own root: a small read-only tmpfs, in which the nth grant is mounted under the name n. */
#include <linux/mount.h>
#include <stdio.h>
#include <string.h>

#include "hostfilter/host.h"
#include "hostfilter/jail_steps.h"

enum { UMOUNT_DETACH = 2 }; /* libc's header for MNT_DETACH clashes with the kernel's */

static int set_attributes(int mount, unsigned flags, struct mount_attr attributes)
{
	return HOST(mount_setattr, (long)mount, "", (long)(AT_EMPTY_PATH | flags), &attributes,
		    sizeof attributes);
}

static int attach(int mount, int dir, const char *name)
{
	return HOST(move_mount, (long)mount, "", (long)dir, name,
		    (long)(MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

/* Mounts a copy of the tree at `source`, and returns a descriptor of the copy. */
static int bind_tree(int source, int dir, const char *name, bool writable)
{
	int copy = HOST(open_tree, (long)source, "",
			(long)(AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
	if (copy < 0)
		return copy;
	struct mount_attr limits = {
		.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (writable ? 0 : MOUNT_ATTR_RDONLY),
	};
	int err = set_attributes(copy, AT_RECURSIVE, limits) ?: attach(copy, dir, name);
	if (err)
		close(copy);
	return err ?: copy;
}

static int make_blank(int root, const char *name, bool directory)
{
	return host_result(directory ? mkdirat(root, name, 0) : mknodat(root, name, S_IFREG, 0));
}

/* Stacked on the old root, it is in no path's way. Unbindable, it is in no copy of the old root. */
static int make_root(void)
{
	int context = HOST(fsopen, "tmpfs", (long)FSOPEN_CLOEXEC);
	if (context < 0)
		return context;
	int root = HOST(fsconfig, (long)context, (long)FSCONFIG_CMD_CREATE, NULL, NULL, 0L)
			   ?: HOST(fsmount, (long)context, (long)FSMOUNT_CLOEXEC, 0L);
	close(context);
	return root < 0 ? root : attach(root, AT_FDCWD, "/") ?: root;
}

/* Lays a blank over a hidden path in the old tree, so that every copy of that tree has it too. */
static int cover(int root, struct jail_path *path, int source)
{
	/* No capability opens a device on a nodev mount, and any user may make device 0:0. */
	bool sealed = !path->directory && !mknodat(root, path->place.name, S_IFCHR, 0);
	int err = sealed ? 0 : make_blank(root, path->place.name, path->directory);
	int blank = err ?: host_openat(root, path->place.name, O_PATH, 0);
	if (blank < 0)
		return blank;
	int mount = bind_tree(blank, source, "", false);
	close(blank);
	return mount < 0 ? mount : host_close(mount);
}

static int grant(int root, struct jail_path *path, int source)
{
	int err = make_blank(root, path->place.name, path->directory);
	int mount = err ?: bind_tree(source, root, path->place.name, path->access == JAIL_WRITE);
	if (mount < 0)
		return mount;
	if (path->directory) {
		path->place = (struct jail_place){ mount, "." };
		return 0;
	}
	/* A file is found by its name in the root. */
	path->place.dir = root;
	return host_close(mount);
}

static int protect(const struct jail_path *path, int source)
{
	const char *below = path->source + strlen(path->inside->source);
	int mount = bind_tree(source, path->inside->place.dir, below + (*below == '/'), false);
	return mount < 0 ? mount : host_close(mount);
}

static int mount_path(struct jail *jail, int root, struct jail_path *path)
{
	int source = jail_open_source(jail, path);
	if (source < 0)
		return source;
	snprintf(path->place.name, sizeof path->place.name, "%td", path - jail->paths);
	int err = path->access == JAIL_HIDE ? cover(root, path, source) : grant(root, path, source);
	if (!err && path->inside)
		err = protect(path, source);
	close(source);
	return err;
}

static int mount_paths(struct jail *jail, int root)
{
	int err = 0;
	for (size_t i = 0; i < jail->count && !err; i++)
		if (jail->paths[i].access == JAIL_HIDE)
			err = mount_path(jail, root, &jail->paths[i]);
	err = err ?: set_attributes(root, 0, (struct mount_attr){ .propagation = MS_UNBINDABLE });
	for (size_t i = 0; i < jail->count && !err; i++)
		if (jail->paths[i].access != JAIL_HIDE)
			err = mount_path(jail, root, &jail->paths[i]);
	return err ?: set_attributes(root, 0, (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });
}

int jail_pivot(struct jail *jail)
{
	if (syscall(SYS_mount, NULL, "/", NULL, (long)(MS_REC | MS_PRIVATE), NULL))
		return jail_failed(jail, "make mounts private");
	jail->failed_step = "mount a tmpfs";
	int root = make_root();
	if (root < 0)
		return root;
	jail->failed_step = "mount the grants";
	int err = mount_paths(jail, root);
	if (!err && (fchdir(root) || syscall(SYS_pivot_root, ".", ".") ||
		     syscall(SYS_umount2, ".", (long)UMOUNT_DETACH)))
		err = jail_failed(jail, "pivot to the new root");
	return err; /* the root stays open, for the files that are granted alone */
}
