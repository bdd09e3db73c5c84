/* Copies the tree that a tmpfs covers into it. It goes breadth first, so no image is too deep for the stack;
 * and by name, never through a symlink. */
#include "boot/copy_up.h"

#include <linux/openat2.h>

#include "fs/attr.h"
#include "fs/dir.h"
#include "fs/entry.h"
#include "fs/path.h"

enum { DOT_ENTRIES = 2, STEP_BYTES = 64 << 10 };

struct copy {
	struct caller *caller;
	struct fs_context *from, *to;
	struct buffer directories; /* their names, each with its NUL */
};

static struct pathname name_in(struct fs_context *fs, const char *text)
{
	return (struct pathname){ fs, NULL, text, AT_SYMLINK_NOFOLLOW, RESOLVE_NO_SYMLINKS };
}

static int copy_bytes(struct caller *c, const struct path *original, const struct pathname *name)
{
	AUTO(file) in = NULL;
	AUTO(file) out = NULL;
	AUTO_BUFFER step = { 0 };
	ssize_t size = vfs_open_path(c, original, O_RDONLY, &in)
			       ?: vfs_open(c, name, O_WRONLY | O_CREAT | O_EXCL, 0, &out);
	if (size || !buffer_extend(&step, STEP_BYTES))
		return (int)size ?: -ENOMEM;
	while ((size = file_read(c, in, step.data, step.size, -1)) > 0) {
		ssize_t written = file_write(c, out, step.data, size, -1);
		if (written != size)
			return written < 0 ? (int)written : -ENOSPC;
	}
	return (int)size;
}

static int make_like(struct caller *c, const struct path *original, const struct pathname *name)
{
	AUTO_BUFFER target = { 0 };
	switch (path_inode(original)->mode & S_IFMT) {
	case S_IFREG:
		return copy_bytes(c, original, name);
	case S_IFDIR:
		return vfs_mkdir(c, name, 0);
	case S_IFLNK:
		return path_readlink(c, original, &target) ?: vfs_symlink(c, name, target.data);
	default:
		return vfs_mknod(c, name, S_IFIFO, 0, NULL);
	}
}

static int copy_entry(struct copy *copy, const char *text)
{
	struct caller *c = copy->caller;
	const struct pathname from = name_in(copy->from, text), to = name_in(copy->to, text);
	AUTO_PATH original = { 0 };
	AUTO_PATH made = { 0 };
	int err = vfs_lookup(c, &from, &original);
	if (err)
		return err;
	const struct inode *inode = path_inode(&original);
	mode_t mode = inode->mode;
	if (S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode))
		return 0;
	err = make_like(c, &original, &to);
	if ((err && (err != -EEXIST || !S_ISDIR(mode))) || (err = vfs_lookup(c, &to, &made)))
		return err == -EEXIST ? 0 : err;
	if (S_ISDIR(path_inode(&made)->mode))
		buffer_append(&copy->directories, text, strlen(text) + 1);
	return path_chown(c, &made, inode->uid, inode->gid)
		       ?: S_ISLNK(mode) ? 0
					: path_chmod(c, &made, mode & ALLPERMS);
}

static int copy_directory(struct copy *copy, const char *text)
{
	const struct pathname name = name_in(copy->from, text);
	AUTO(file) dir = NULL;
	int err = vfs_open(copy->caller, &name, O_RDONLY | O_DIRECTORY, 0, &dir)
			  ?: dir_begin_read(copy->caller, dir);
	struct dir_entry entry;
	for (off_t pos = DOT_ENTRIES; !err && dir_entry_at(dir, pos, &entry); pos++) {
		AUTO_BUFFER path = { 0 };
		buffer_printf(&path, "%s/%s", text, entry.name);
		err = path.failed	      ? -ENOMEM
		      : path.size >= PATH_MAX ? -ENAMETOOLONG
					      : copy_entry(copy, path.data);
	}
	return err;
}

int copy_up(struct caller *c, const struct mount *tmpfs)
{
	AUTO_PATH root = { 0 }; /* a mount of its own is writable, and has nothing mounted in it */
	int err = mount_internal(tmpfs->fs, &root);
	AUTO(fs_context) from = fs_context_new((struct path){ tmpfs->parent, tmpfs->point }, 0);
	AUTO(fs_context) to = err ? NULL : fs_context_new(root, 0);
	if (!from || !to)
		return -ENOMEM;
	struct copy copy = { c, from, to };
	buffer_append(&copy.directories, ".", sizeof ".");
	char text[PATH_MAX];
	for (size_t at = 0; !err && at < copy.directories.size; at += strlen(text) + 1) {
		memcpy(text, copy.directories.data + at, strlen(copy.directories.data + at) + 1);
		err = copy_directory(&copy, text);
	}
	err = err ?: copy.directories.failed ? -ENOMEM : 0;
	buffer_free(&copy.directories);
	return err;
}
