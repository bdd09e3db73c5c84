/* Renaming, removing and making a file that is granted alone. */
#include "fs/host/file_save.h"

#include <stdio.h>

#include "base/launcher.h"
#include "common/heap.h"
#include "fs/attr.h"
#include "fs/cacheable.h"
#include "fs/host/disk_charge.h"
#include "fs/host/fd_eviction.h"
#include "fs/host/file_grant.h"
#include "fs/host/host.h"
#include "fs/landlock.h"
#include "fs/mount_tree.h"
#include "fs/reclaim.h"
#include "fs/state.h"
#include "fs/tmp/node.h"

enum { CHUNK_BYTES = 128 << 10 };

/* A file that was renamed while it was still open for writing. It is saved again when it is closed. */
struct unfinished_save {
	struct list link;
	struct file *source;
	struct path target;
};

void file_save_allow_siblings(const struct mount *m, const struct path *point)
{
	if (!file_grant_can_be_saved(m) || point->mount->fs->type != &tmp_fs_type || !point->dentry->parent)
		return;
	const struct view_owner *owner = &file_grant_of(m)->grant->owner;
	struct inode *dir = point->dentry->parent->inode;
	if (!dir->uid && !(dir->mode & S_IWOTH)) {
		dir->uid = owner->guest_uid;
		dir->gid = owner->guest_gid;
	}
}

/* Borrows the mount of a granted file on the walk's last name; or NULL. */
static struct mount *granted_at(const struct walk *w)
{
	struct dentry *d = w->last_kind == LAST_NAME ? dentry_find(w->at.dentry, w->last) : NULL;
	struct mount *m = d ? mount_covering(&(struct path){ w->at.mount, d }) : NULL;
	return m && file_grant_of(m) && list_empty(&m->root->mounts) ? m : NULL;
}

static struct mount *savable_at(const struct walk *w)
{
	struct mount *m = granted_at(w);
	return m && file_grant_can_be_saved(m) ? m : NULL;
}

bool file_save_takes_rename(const struct walk *from, const struct walk *to)
{
	return savable_at(from) || savable_at(to);
}

/* Reads with no inotify event. No regular file that can be renamed needs a caller for that. */
static ssize_t read_chunk(struct file *source, char *chunk, off_t pos)
{
	struct io io = { chunk, CHUNK_BYTES, pos };
	return source ? WITH_HOST_FD(source, source->ops->read(NULL, source, &io)) : 0;
}

/* Copies `source`, or nothing if that is NULL, over the start of the host's `fd`, and cuts that off there. */
static int copy_to_host(struct file *source, int fd, off_t size)
{
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	if (!chunk)
		return -ENOMEM;
	off_t pos = 0;
	for (ssize_t got; pos < size && (got = read_chunk(source, chunk, pos));) {
		ssize_t put = got < 0 ? got : UNLOCKED(host_pwrite(fd, chunk, MIN(got, size - pos), pos, 0));
		if (put <= 0)
			return put ? (int)put : -ENOSPC;
		pos += put;
	}
	return UNLOCKED(host_ftruncate(fd, pos));
}

/* Fills the host's `fd`. Not every owner can set the mode and the times, and the bytes matter more. */
static int fill(int fd, struct file *source, off_t size, mode_t mode)
{
	int err = copy_to_host(source, fd, size);
	if (err)
		return err;
	host_fchmod(fd, mode & ACCESSPERMS);
	if (source)
		host_utimensat(fd, NULL, (struct timespec[]){ source->inode->atime, source->inode->mtime });
	return UNLOCKED(host_fsync(fd));
}

/* Returns -EOPNOTSUPP if the host's directory does not allow the file to be replaced. */
static int replace_on_host(struct file_grant *file, struct file *source, off_t size, mode_t mode)
{
	int draft = file_grant_ask(file, FILE_DRAFT, launcher_ask);
	if (draft < 0)
		return draft == -ENOSPC || draft == -EDQUOT ? draft : -EOPNOTSUPP;
	int err = fill(draft, source, size, mode);
	UNLOCKED(host_close(draft));
	if (!err && file_grant_ask(file, FILE_COMMIT, launcher_ask))
		return -EOPNOTSUPP;
	return err;
}

static int overwrite_on_host(struct host_node *node, struct file *source, off_t size, mode_t mode)
{
	struct descriptor *d;
	int err = host_node_open(node, true, &d);
	if (err)
		return err;
	err = fill(d->fd, source, size, mode);
	host_node_close(node, d);
	return err;
}

/* The old file's room is refunded like that of one that the guest has removed: once it is closed. */
static void note_replaced(struct inode *old)
{
	struct host_inode *host = old->data;
	host->removed = true;
	disk_charge_note_unlinked(host->node, 0);
	if (!host->usage.writers)
		host->usage.counted = old->blocks * S_BLKSIZE;
	host->node->reader.large = reclaim_is_slow(old);
}

static int save_on_host(struct path *target, struct file *source, mode_t mode)
{
	struct file_grant *file = file_grant_of(target->mount);
	struct storage *storage = &target->mount->fs->vfs->storage;
	WITH_MUTEX(&file->saving);
	int found = file_grant_follow(target);
	if (found && found != -ENOENT)
		return found;
	bool had_file = !file->missing;
	AUTO(inode) old = inode_get(path_inode(target));
	if (host_node_of(old)->read_only)
		return -EROFS;
	inode_refresh(NULL, old);
	if (source)
		inode_refresh(NULL, source->inode);
	off_t size = source ? source->inode->size : 0;
	int64_t bytes = (int64_t)page_up(size), old_bytes = had_file ? (int64_t)old->blocks * S_BLKSIZE : 0;
	int err = disk_usage_check_room(storage, MAX(bytes - old_bytes, 0));
	if (err)
		return err;
	storage->host_bytes += bytes;
	err = replace_on_host(file, source, size, mode);
	if (!err && had_file) {
		note_replaced(old);
	} else if (err == -EOPNOTSUPP && had_file) {
		err = overwrite_on_host(host_node_of(old), source, size, mode);
		inode_note_change(old);
		storage->host_bytes -= err ? 0 : old_bytes;
	}
	if (err) {
		storage->host_bytes -= bytes;
		return err;
	}
	file->moved_away = false;
	file_grant_follow(target);
	if (path_inode(target) != old)
		disk_charge_note_saved(host_node_of(path_inode(target)), bytes);
	return 0;
}

/* Copies within the guest's view, with the attributes that a rename would keep. */
static int copy_inside(struct caller *c, const struct path *target, struct file *source, mode_t mode)
{
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	AUTO(file) f = NULL;
	int err = chunk ? vfs_open_path(c, target, O_WRONLY | O_TRUNC, &f) : -ENOMEM;
	if (err)
		return err;
	off_t pos = 0;
	for (ssize_t got; (got = read_chunk(source, chunk, pos));) {
		ssize_t put = got < 0 ? got : file_write(c, f, chunk, got, pos);
		if (put < 0)
			return (int)put;
		pos += put;
	}
	path_chmod(c, target, mode & ACCESSPERMS);
	if (source)
		path_set_times(c, target, (struct timespec[]){ source->inode->atime, source->inode->mtime });
	return 0;
}

/* Makes an empty file of the caller's in a copy-on-write grant that shows none. */
static int create_in_memory(struct caller *c, struct path *target, mode_t mode)
{
	struct file_grant *file = file_grant_of(target->mount);
	int err = path_inode(target)->open_count ? file_grant_renew(file) : 0;
	if (err)
		return err;
	path_set(target, (struct path){ target->mount, target->mount->root });
	const struct attr_change empty = { ATTR_SIZE | ATTR_MODE | ATTR_UID | ATTR_GID, mode, c->cred->uid.fs,
					   c->cred->gid.fs };
	err = path_inode(target)->ops->setattr(c, target->dentry, &empty);
	if (!err)
		file->moved_away = false;
	return err;
}

/* Returns -EEXIST if the host has just made it, as another user of a database may. */
static int create_on_host(struct path *target)
{
	struct file_grant *file = file_grant_of(target->mount);
	int err = file_grant_ask(file, FILE_CREATE, launcher_ask);
	if (err)
		return err;
	file->moved_away = false;
	return file_grant_follow(target);
}

static int save(struct caller *c, struct path *target, struct file *source, mode_t mode)
{
	if (file_grant_of(target->mount)->grant->writable)
		return save_on_host(target, source, mode);
	int err = file_grant_follow(target);
	if (err == -ENOENT)
		err = create_in_memory(c, target, S_IRUSR | S_IWUSR);
	return err ?: copy_inside(c, target, source, mode);
}

static void save_again_when_closed(struct vfs *vfs, struct file *source, const struct path *target)
{
	struct unfinished_save *later = kalloc(sizeof *later);
	if (!later)
		return;
	*later = (struct unfinished_save){ .source = file_get(source), .target = path_get(target) };
	list_append(&vfs->unfinished_saves, &later->link);
}

/* For a copy-on-write file that has been copied already. A close has no caller, so this cannot open it. */
static void overwrite_in_memory(const struct path *target, struct file *source)
{
	struct inode *inode = path_inode(target);
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	if (!chunk)
		return;
	off_t pos = 0;
	for (ssize_t got; (got = read_chunk(source, chunk, pos)) > 0; pos += got)
		if (tmp_bytes_write(inode->data, chunk, got, pos) != got)
			break;
	tmp_resize(inode, pos);
	inode_mark_modified(inode);
	inode_note_change(inode);
}

static void finish(struct unfinished_save *later)
{
	AUTO_PATH now = path_get(&later->target);
	/* If the name has gone to yet another file, the late writes were to one that has no name. */
	if (!file_grant_follow(&now) && path_equal(&now, &later->target)) {
		if (file_grant_of(now.mount)->grant->writable)
			save_on_host(&now, later->source, later->source->inode->mode);
		else
			overwrite_in_memory(&now, later->source);
	}
	file_put(later->source);
	path_put(&later->target);
	kfree(later);
}

void file_save_note_closed(struct inode *inode)
{
	if (inode->writers > 0)
		return;
	list_for_each(later, &inode->fs->vfs->unfinished_saves, struct unfinished_save, link) {
		if (later->source->inode == inode) {
			list_remove(&later->link);
			finish(later);
			return;
		}
	}
}

static int rename_over(struct caller *c, struct walk *from, struct mount *m, const struct pathname *from_name,
		       uint32_t flags)
{
	AUTO_PATH target = path_get(&(struct path){ m, m->root });
	if (!file_grant_follow(&target) && flags & RENAME_NOREPLACE)
		return -EEXIST;
	AUTO_PATH dir = path_get(&from->at);
	int err = path_check_writable(&target) ?: walk_last(from, false);
	if (!err && !from->at.dentry->scratch)
		err = path_may_change_entries(c, &dir);
	if (err)
		return err;
	struct inode *inode = path_inode(&from->at);
	if (inode == path_inode(&target))
		return 0;
	if (S_ISDIR(inode->mode))
		return -ENOTDIR;
	if (!S_ISREG(inode->mode) || from->at.mount != dir.mount ||
	    !from->at.dentry->parent->inode->ops->rename)
		return -EBUSY;
	AUTO(file) source = NULL;
	err = vfs_open_path(c, &from->at, O_RDONLY, &source) ?: save(c, &target, source, inode->mode);
	if (err)
		return err;
	if (inode->writers > 0)
		save_again_when_closed(c->vfs, source, &target);
	return vfs_unlink(c, from_name);
}

static int rename_away(struct caller *c, struct mount *m, struct walk *to, uint32_t flags)
{
	AUTO_PATH granted = path_get(&(struct path){ m, m->root });
	int err = file_grant_follow(&granted);
	if (err)
		return err;
	AUTO(fs_context) dir = fs_context_new(to->at, 0);
	AUTO(file) source = NULL;
	err = dir ? path_check_writable(&granted) : -ENOMEM;
	if (!err)
		err = vfs_open_path(c, &granted, O_RDONLY, &source);
	const struct pathname name = { dir, .text = to->last };
	AUTO(dentry) existing = NULL;
	if (!err && !(flags & RENAME_NOREPLACE) && !dentry_lookup(c, to->at.dentry, to->last, &existing))
		err = vfs_unlink(c, &name);
	if (err)
		return err;
	AUTO(file) copy = NULL;
	inode_refresh(c, source->inode);
	err = vfs_open(c, &name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR, &copy);
	if (err)
		return err;
	err = copy_inside(c, &copy->path, source, source->inode->mode);
	if (err)
		vfs_unlink(c, &name);
	else
		file_grant_of(granted.mount)->moved_away = true;
	return err;
}

int file_save_rename(struct caller *c, struct walk *from, struct walk *to, const struct pathname *from_name,
		     uint32_t flags)
{
	if (flags & ~RENAME_NOREPLACE || from->last_kind != LAST_NAME || to->last_kind != LAST_NAME)
		return -EBUSY;
	if (from->trailing_slash || to->trailing_slash)
		return -ENOTDIR;
	if (savable_at(to))
		return rename_over(c, from, savable_at(to), from_name, flags);
	return rename_away(c, savable_at(from), to, flags);
}

int file_save_create(struct caller *c, struct walk *w, uint32_t flags, mode_t mode, struct file **out)
{
	struct mount *m = granted_at(w);
	if (!m)
		return -ENOENT;
	AUTO_PATH target = path_get(&(struct path){ m, m->root });
	const struct file_grant *file = file_grant_of(m);
	int err = path_check_writable(&target) ?: landlock_check_make(c, &w->at, S_IFREG);
	if (err)
		return err;
	/* Whoever makes a file may write to it, whatever its mode. */
	if (file->grant->writable && file->missing)
		err = create_on_host(&target);
	else
		err = save(c, &target, NULL, mode | S_IRUSR | S_IWUSR);
	if (!err)
		err = vfs_open_path(c, &target, flags, out);
	if (!err && (path_inode(&target)->mode & ACCESSPERMS) != (mode & ACCESSPERMS))
		path_chmod(c, &target, mode);
	return err;
}

bool file_save_takes_unlink(const struct walk *w)
{
	return !w->trailing_slash && savable_at(w);
}

int file_save_unlink(struct caller *c, const struct walk *w)
{
	struct mount *m = savable_at(w);
	struct file_grant *file = file_grant_of(m);
	AUTO_PATH target = path_get(&(struct path){ m, m->root });
	int err = path_may_change_entries(c, &w->at);
	if (err && err != -EROFS) /* the grant is of this name, whatever lies around it */
		return err;
	WITH_MUTEX(&file->saving);
	err = file_grant_follow(&target) ?: path_check_writable(&target);
	if (err)
		return err;
	if (!file->grant->writable) {
		file->moved_away = true;
		return 0;
	}
	struct inode *old = path_inode(&target);
	if (host_node_of(old)->read_only)
		return -EROFS;
	inode_refresh(c, old);
	err = file_grant_ask(file, FILE_REMOVE, launcher_ask);
	if (!err && old->nlink == 1)
		note_replaced(old);
	return err;
}
