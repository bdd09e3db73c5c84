/* Comparing and printing paths, for the rest of the VFS. A path is a mount and a dentry, as in Linux. */
#pragma once

#include "fs/dentry.h"
#include "fs/vfs.h"

/* Makes `path` refer to `to`, with references of its own. */
void path_set(struct path *path, struct path to);

static inline bool path_equal(const struct path *a, const struct path *b)
{
	return a->mount == b->mount && a->dentry == b->dentry;
}

static inline bool path_is_mount_root(const struct path *path)
{
	return path->dentry == path->mount->root;
}

/* Whether `path` is `top` or lies below it, across mounts. */
bool path_within(const struct path *path, const struct path *top);

/* Moves `path` to the root of the uppermost mount that covers it, if one does. */
void path_enter_mounts(struct path *path);

/* 0, or -EROFS. */
static inline int path_check_writable(const struct path *path)
{
	if (path->dentry->scratch)
		return 0;
	return path->mount->flags & MS_RDONLY || path->mount->fs->read_only ? -EROFS : 0;
}

/* Whether the caller may add and remove the entries of a directory: 0 or a negative errno. */
static inline int path_may_change_entries(struct caller *c, const struct path *dir)
{
	return path_check_writable(dir) ?: inode_permission(c, path_inode(dir), MAY_WRITE | MAY_EXEC);
}

/* As path_print, with no remark if it is deleted. */
void path_print_names(struct path from, const struct path *root, struct buffer *out);

/* Appends the name that getcwd gives. */
int fs_context_print_cwd(const struct fs_context *fs, struct buffer *out);

/* Appends the name of a dentry within its own file system. */
void dentry_print(struct dentry *d, struct buffer *out);
