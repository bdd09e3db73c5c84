/* Holds and compares paths (a mount and a dentry), and prints their names for getcwd and /proc. */
#include "fs/path.h"

#include <inttypes.h>

#include "fs/mount_tree.h"
#include "fs/state.h"

struct path path_get(const struct path *path)
{
	return path->mount ? (struct path){ mount_get(path->mount), dentry_get(path->dentry) } : *path;
}

void path_put(struct path *path)
{
	dentry_put(steal(path->dentry));
	mount_put(steal(path->mount));
}

void path_set(struct path *path, struct path to)
{
	to = path_get(&to);
	path_put(path);
	*path = to;
}

void path_enter_mounts(struct path *path)
{
	for (struct mount *m; (m = mount_covering(path));)
		path_set(path, mount_root(m));
}

struct inode *path_inode(const struct path *path)
{
	return path->dentry->inode;
}

/* Moves to the nearest place, this one included, that has a name of its own. Returns false at `root`, or
 * at the top if it never meets that. */
static bool find_named(struct path *at, const struct path *root)
{
	while (!path_equal(at, root)) {
		if (!path_is_mount_root(at))
			return at->dentry->parent;
		if (!at->mount->parent)
			break;
		*at = mount_point(at->mount);
	}
	return false;
}

bool path_within(const struct path *path, const struct path *top)
{
	struct path at = *path;
	while (find_named(&at, top))
		at.dentry = at.dentry->parent;
	return path_equal(&at, top);
}

/* The names come last first, so measure them, then fill the space from its end. */
void path_print_names(struct path from, const struct path *root, struct buffer *out)
{
	const struct path nowhere = { 0 };
	root = root ?: &nowhere;
	size_t length = 0;
	for (struct path at = from; find_named(&at, root); at.dentry = at.dentry->parent)
		length += 1 + strlen(at.dentry->name);
	char *text = buffer_extend(out, MAX(length, 1));
	if (!text)
		return;
	text[0] = '/';
	for (struct path at = from; find_named(&at, root); at.dentry = at.dentry->parent) {
		size_t size = strlen(at.dentry->name);
		length -= 1 + size;
		text[length] = '/';
		memcpy(text + length + 1, at.dentry->name, size);
	}
}

void path_print(const struct path *path, const struct path *root, struct buffer *out)
{
	const struct dentry *d = path->dentry;
	if (!d->parent && !path_is_mount_root(path)) { /* see file_to_path */
		buffer_printf(out, "%s", d->name);
		return;
	}
	path_print_names(*path, root, out);
	if (dentry_deleted(d))
		buffer_printf(out, " (deleted)");
}

void dentry_print(struct dentry *d, struct buffer *out)
{
	struct mount whole = { .root = d->fs->root };
	path_print_names((struct path){ &whole, d }, NULL, out);
}

int fs_context_print_cwd(const struct fs_context *fs, struct buffer *out)
{
	if (dentry_deleted(fs->cwd.dentry))
		return -ENOENT;
	if (!path_within(&fs->cwd, &fs->root))
		buffer_printf(out, "(unreachable)");
	path_print_names(fs->cwd, &fs->root, out);
	return out->failed ? -ENOMEM : 0;
}

void file_print_name(const struct file *f, const struct path *root, struct buffer *out)
{
	const struct inode *inode = f->inode;
	if (f->path.mount)
		path_print(&f->path, root, out);
	else if (S_ISFIFO(inode->mode) || S_ISSOCK(inode->mode))
		buffer_printf(out, "%s:[%" PRIu64 "]", S_ISFIFO(inode->mode) ? "pipe" : "socket", inode->ino);
	else
		buffer_printf(out, "anon_inode:%s", f->ops->anon_name ?: "[file]");
}

/* An anonymous file gets a dentry with no parent, which carries its whole name. */
int file_to_path(const struct file *f, struct path *out)
{
	if (f->path.mount) {
		*out = path_get(&f->path);
		return 0;
	}
	struct filesystem *fs = f->inode->fs;
	AUTO_BUFFER name = { 0 };
	file_print_name(f, NULL, &name);
	struct dentry *d = name.failed ? NULL : dentry_new(fs, NULL, name.data, f->inode);
	if (!d)
		return -ENOMEM;
	struct mount *m = list_first(&fs->mounts, struct mount, fs_link);
	*out = (struct path){ mount_get(m ?: fs->vfs->internal[INTERNAL_ANON].mount), d };
	return 0;
}
