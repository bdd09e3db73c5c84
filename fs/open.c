/* Opens and closes files by name, for open(2) and exec, with Linux's checks in Linux's order. */
#include <inttypes.h>
#include <stdio.h>

#include "fs/attr.h"
#include "fs/cacheable.h"
#include "fs/dir.h"
#include "fs/entry.h"
#include "fs/host/fd_eviction.h"
#include "fs/host/file_save.h"
#include "fs/host/file_scratch.h"
#include "fs/host/host.h"
#include "fs/landlock.h"
#include "fs/lease.h"
#include "fs/notify.h"
#include "fs/path.h"
#include "fs/pipe.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "fs/tmp/spill.h"
#include "fs/walk.h"

enum {
	ABI_O_LARGEFILE = 0100000,
	O_PASSING = O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC, /* they matter only while a file is being opened */
	CREATE_TRIES = 8,
};

static const struct file_ops no_file_ops;

static int open_special(struct caller *c, struct file *f)
{
	const struct vfs *vfs = f->inode->fs->vfs;
	if (S_ISFIFO(f->inode->mode))
		return fifo_open(c, f);
	for (const struct device_range *r = vfs->devices; r < vfs->devices + vfs->device_count; r++)
		if ((f->inode->mode & S_IFMT) == r->type && f->inode->rdev >= r->first &&
		    f->inode->rdev <= r->last)
			return r->open(c, f);
	return -ENXIO;
}

static file_opener *opener_of(const struct file *f)
{
	const struct inode *inode = f->inode;
	bool anonymous = !f->path.dentry->parent && !path_is_mount_root(&f->path);
	if (inode->ops->open && (S_ISREG(inode->mode) || anonymous))
		return inode->ops->open;
	return S_ISDIR(inode->mode) ? dir_open : open_special;
}

static void drop_write(struct file *f)
{
	f->inode->writers--;
	f->path.mount->writers--;
	f->holds_write = false;
}

static int hold_write(struct file *f)
{
	if (f->inode->writers < 0)
		return -ETXTBSY;
	f->inode->writers++;
	f->path.mount->writers++;
	f->holds_write = true;
	return 0;
}

/* Opens with no check of permission. */
static int open_checked(struct caller *c, const struct path *path, uint32_t flags, struct file **out)
{
	struct inode *inode = path_inode(path);
	flags = flags & O_PATH ? flags : flags | ABI_O_LARGEFILE;
	AUTO(file) f = file_new(c, &no_file_ops, inode, path, flags);
	if (!f)
		return -ENOMEM;
	if (!(flags & O_PATH)) {
		inode->open_count++;
		int err = f->writable && S_ISREG(inode->mode) ? hold_write(f) : 0;
		err = err ?: landlock_check_open(c, f);
		err = err ?: lease_break(c, inode, f->writable, flags & O_NONBLOCK) ?: opener_of(f)(c, f);
		if (err) {
			inode->open_count--;
			return err;
		}
		f->opened = true;
		fd_eviction_add(f);
		file_notify(f, IN_OPEN);
	}
	f->flags &= ~O_PASSING;
	*out = steal(f);
	return 0;
}

void vfs_file_closed(struct file *f)
{
	f->inode->open_count -= f->opened;
	if (f->opened)
		file_notify(f, f->writable ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
	if (f->holds_write) {
		drop_write(f);
		file_save_note_closed(f->inode);
	}
	if (f->opened)
		spill_note_closed(f->inode);
}

static int may_open(struct caller *c, const struct path *path, uint32_t flags)
{
	struct inode *inode = path_inode(path);
	int access = flags & O_ACCMODE;
	int may =
		(access != O_WRONLY ? MAY_READ : 0) | (access != O_RDONLY || flags & O_TRUNC ? MAY_WRITE : 0);
	if (S_ISLNK(inode->mode))
		return -ELOOP;
	if (S_ISDIR(inode->mode) && may & MAY_WRITE)
		return -EISDIR;
	if ((S_ISCHR(inode->mode) || S_ISBLK(inode->mode)) && path->mount->flags & MS_NODEV)
		return -EACCES;
	int err = path_access(c, path, may);
	if (!err && may & MAY_WRITE && inode->flags & INODE_APPEND_ONLY &&
	    (flags & O_TRUNC || !(flags & O_APPEND)))
		return -EPERM;
	if (!err && flags & O_NOATIME && !inode_owned_by(inode, c->cred))
		return -EPERM;
	return err;
}

int vfs_open_path(struct caller *c, const struct path *path, uint32_t flags, struct file **out)
{
	mode_t mode = path_inode(path)->mode;
	if (flags & O_DIRECTORY && !S_ISDIR(mode))
		return -ENOTDIR;
	if (flags & O_PATH)
		return open_checked(c, path, flags, out);
	if (dentry_is_provisional(path->dentry) && flags & (O_ACCMODE | O_TRUNC)) {
		AUTO(dentry) real = NULL;
		int err = may_open(c, path, flags) ?: provisional_commit(c, &real);
		return err ?: vfs_open_path(c, &(struct path){ path->mount, real }, flags, out);
	}
	AUTO(file) f = NULL;
	int err = may_open(c, path, flags) ?: open_checked(c, path, flags, &f);
	if (!err && flags & O_TRUNC && S_ISREG(mode))
		err = path_truncate(c, path, 0);
	if (!err)
		*out = steal(f);
	return err;
}

/* Whoever makes a file may open it, whatever its mode. */
static int open_new(struct caller *c, const struct path *dir, const char *name, struct inode_spec spec,
		    mode_t umask, uint32_t flags, struct file **out)
{
	AUTO(dentry) entry = NULL;
	int err = entry_create(c, dir, name, spec, umask, &entry);
	if (err)
		return err;
	if (spec.unnamed)
		entry->inode->linkable = !(flags & O_EXCL);
	err = open_checked(c, &(struct path){ dir->mount, entry }, flags, out);
	if (!err)
		(*out)->created = !spec.unnamed;
	return err;
}

static int open_or_create(struct caller *c, const struct pathname *name, uint32_t flags, mode_t mode,
			  struct file **out)
{
	AUTO_WALK w = { 0 };
	int result = walk_to_parent(&w, c, name);
	if (result)
		return result;
	do {
		if (w.last_kind == LAST_NAME && w.trailing_slash)
			return -EISDIR;
		w.missing = false;
		result = walk_last(&w, !(flags & (O_EXCL | O_NOFOLLOW)));
	} while (result == WALK_AGAIN);
	if (w.missing && file_scratch_takes_create(&w, flags))
		return file_scratch_create(c, &w, flags, mode & ~name->fs->umask, out);
	if (w.missing)
		return open_new(c, &w.at, w.last, (struct inode_spec){ S_IFREG | mode }, name->fs->umask,
				flags, out);
	if (result == -ENOENT)
		return file_save_create(c, &w, flags, mode & ~name->fs->umask, out);
	if (result || flags & O_EXCL)
		return result ?: -EEXIST;
	return S_ISDIR(path_inode(&w.at)->mode) ? -EISDIR : vfs_open_path(c, &w.at, flags, out);
}

static int open_unnamed(struct caller *c, const struct path *dir, uint32_t flags, mode_t mode, mode_t umask,
			struct file **out)
{
	if (!S_ISDIR(path_inode(dir)->mode))
		return -ENOTDIR;
	char name[32];
	snprintf(name, sizeof name, "#%" PRIu64, unique_id());
	return open_new(c, dir, name, (struct inode_spec){ S_IFREG | mode, .unnamed = true }, umask, flags,
			out);
}

int vfs_open(struct caller *c, const struct pathname *name, uint32_t flags, mode_t mode, struct file **out)
{
	mode &= ALLPERMS;
	spill_if_short(c->vfs);
	if (flags & O_CREAT) {
		/* The host may make the same file between our looking for it and our making it. */
		int err = -EEXIST;
		for (int tries = flags & O_EXCL ? 1 : CREATE_TRIES; tries && err == -EEXIST; tries--)
			err = open_or_create(c, name, flags, mode, out);
		return err;
	}
	struct pathname target = *name;
	target.flags |= flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0;
	AUTO_PATH found = { 0 };
	int err = vfs_lookup(c, &target, &found);
	if (err)
		return err;
	if (c->trace && c->trace->speculative && !inode_may_stay_open(path_inode(&found)))
		return -EAGAIN;
	return flags & O_UNNAMED ? open_unnamed(c, &found, flags, mode, name->fs->umask, out)
				 : vfs_open_path(c, &found, flags, out);
}

int vfs_open_exec(struct caller *c, const struct pathname *name, struct file **out)
{
	spill_if_short(c->vfs);
	AUTO_PATH found = { 0 };
	int err = vfs_lookup(c, name, &found);
	if (err)
		return err;
	struct inode *inode = path_inode(&found);
	if (!S_ISREG(inode->mode))
		return S_ISLNK(inode->mode) ? -ELOOP : -EACCES;
	err = path_access(c, &found, MAY_EXEC) ?: landlock_check(c, &found, RIGHT_EXECUTE);
	if (err || inode->writers > 0)
		return err ?: -ETXTBSY;
	return open_checked(c, &found, O_RDONLY, out);
}

int vfs_open_unlinked(struct caller *c, const char *name, off_t size, struct file **out)
{
	const struct path *root = &c->vfs->internal[INTERNAL_TMP];
	const struct inode_spec spec = { S_IFREG | ACCESSPERMS, c->cred->uid.fs, c->cred->gid.fs,
					 .unnamed = true };
	AUTO(inode) inode = NULL;
	int err = tmp_inode_new(root->mount->fs, &spec, &inode) ?: tmp_resize(inode, size);
	if (err)
		return err;
	AUTO(dentry) entry = dentry_new(inode->fs, root->dentry, name, inode);
	err = entry ? open_checked(c, &(struct path){ root->mount, entry }, O_RDWR, out) : -ENOMEM;
	if (!err) /* as in Linux, this first file does not keep a memfd from being run */
		drop_write(*out);
	return err;
}

int vfs_reopen(struct caller *c, const struct path *path, uint32_t flags, bool holds_write, struct file **out)
{
	bool on_host = host_node_behind(path_inode(path)) && !(flags & O_PATH);
	int err = on_host ? may_open(c, path, flags) : 0;
	err = err ?: open_checked(c, path, flags, out);
	if (!err && (*out)->holds_write && !holds_write)
		drop_write(*out);
	return err;
}
