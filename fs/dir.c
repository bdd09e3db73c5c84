/* Lists directories for getdents: first the entries that are pinned in the dentry cache, then those that the
 * file system reports. */
#include "fs/dir.h"

#include "common/heap.h"
#include "fs/attr.h"
#include "fs/host/file_grant.h"
#include "fs/snapshot/snapshot.h"

enum { DOT_ENTRIES = 2 };

struct stored_entry {
	uint64_t ino;
	uint32_t name_offset;
	mode_t mode;
};

void listing_add(struct listing *listing, const char *name, uint64_t ino, mode_t mode)
{
	const struct dentry *cached = listing->shadow ? dentry_find(listing->shadow, name) : NULL;
	if (cached && cached->pinned)
		return;
	const struct stored_entry entry = { ino, listing->names.size, mode & S_IFMT };
	listing->names.failed |= listing->names.size > UINT32_MAX;
	buffer_append(&listing->entries, &entry, sizeof entry);
	buffer_append(&listing->names, name, strlen(name) + 1);
}

size_t listing_count(const struct listing *listing)
{
	return listing->entries.size / sizeof(struct stored_entry);
}

struct dir_entry listing_at(const struct listing *listing, size_t index)
{
	const struct stored_entry *entry = (const struct stored_entry *)listing->entries.data + index;
	return (struct dir_entry){ listing->names.data + entry->name_offset, entry->ino, entry->mode };
}

size_t listing_bytes(const struct listing *listing)
{
	return sizeof *listing + listing->entries.capacity + listing->names.capacity;
}

bool listing_failed(const struct listing *listing)
{
	return listing->entries.failed || listing->names.failed;
}

void listing_free(struct listing *listing)
{
	buffer_free(&listing->entries);
	buffer_free(&listing->names);
	listing->shadow = NULL;
}

/* Drops the pinned entries that have gone with a lower layer's files. A lookup may evict any sibling, so they
 * are visited by name. */
static void confirm_entries(struct caller *c, struct dentry *dir)
{
	AUTO_LISTING names = { 0 };
	dentry_confirm_directory(c, dir);
	list_for_each(child, &dir->children, struct dentry, sibling)
		if (child->pinned && child->inode && child->inode->ops->confirm)
			listing_add(&names, child->name, 0, 0);
	for (size_t i = 0; !listing_failed(&names) && i < listing_count(&names); i++) {
		AUTO(dentry) child = NULL;
		dentry_lookup(c, dir, listing_at(&names, i).name, &child);
	}
}

int dir_list(struct caller *c, struct dentry *dir, struct listing *out)
{
	if (dir->fs->host_changes)
		confirm_entries(c, dir);
	bool any_pinned = false;
	list_for_each(child, &dir->children, struct dentry, sibling) {
		any_pinned |= child->pinned;
		if (child->pinned && child->inode && !file_grant_is_absent(child))
			listing_add(out, child->name, child->inode->ino, child->inode->mode);
	}
	out->shadow = any_pinned ? dir : NULL;
	int err = dir->inode->ops->list ? dir->inode->ops->list(c, dir, out) : 0;
	err = err ?: listing_failed(out) ? -ENOMEM : 0;
	if (err)
		listing_free(out);
	return err;
}

int dir_check_empty(struct caller *c, struct dentry *dir)
{
	list_for_each(child, &dir->children, struct dentry, sibling)
		if (child->pinned && child->inode)
			return -ENOTEMPTY;
	AUTO_LISTING listing = { 0 };
	return dir_list(c, dir, &listing) ?: listing_count(&listing) ? -ENOTEMPTY : 0;
}

static void dir_release(struct file *f)
{
	if (f->data)
		listing_free(f->data);
	kfree(steal(f->data));
}

static ssize_t dir_read(struct caller *c, struct file *f, struct io *io)
{
	return -EISDIR;
}

static off_t dir_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (whence != SEEK_SET && whence != SEEK_CUR)
		return -EINVAL;
	offset += whence == SEEK_CUR ? f->pos : 0;
	return offset < 0 ? -EINVAL : offset;
}

static int dir_sync(struct caller *c, struct file *f, bool data_only)
{
	return f->inode->ops->sync_dir ? f->inode->ops->sync_dir(f->inode) : 0;
}

static const struct file_ops dir_file_ops = {
	.read = dir_read,
	.ioctl = attr_flags_ioctl,
	.seek = dir_seek,
	.sync = dir_sync,
	.release = dir_release,
	.seekable = true,
};

int dir_open(struct caller *c, struct file *f)
{
	if (f->flags & O_DIRECT)
		return -EINVAL;
	f->ops = &dir_file_ops;
	return 0;
}

int dir_begin_read(struct caller *c, struct file *f)
{
	if (f->ops != &dir_file_ops)
		return -ENOTDIR;
	if (!f->inode->nlink)
		return -ENOENT;
	if (!f->pos)
		dir_release(f);
	if (!f->data) {
		AUTO_FREE struct listing *listing = kalloc(sizeof *listing);
		int err = listing ? dir_list(c, f->path.dentry, listing) : -ENOMEM;
		if (err)
			return err;
		f->data = steal(listing);
	}
	if (!(f->flags & O_NOATIME))
		path_mark_accessed(&f->path);
	file_notify(f, IN_ACCESS);
	return 0;
}

bool dir_has_listing(const struct file *f)
{
	return f->ops == &dir_file_ops && f->data;
}

bool dir_entry_at(const struct file *f, off_t pos, struct dir_entry *out)
{
	const struct dentry *dir = f->path.dentry;
	if (pos == 0)
		*out = (struct dir_entry){ ".", dir->inode->ino, S_IFDIR };
	else if (pos == 1)
		*out = (struct dir_entry){ "..", (dir->parent ?: dir)->inode->ino, S_IFDIR };
	else if ((uint64_t)pos - DOT_ENTRIES < listing_count(f->data))
		*out = listing_at(f->data, pos - DOT_ENTRIES);
	else
		return false;
	return true;
}

/* A listing that is being read is saved, since positions count its entries. */
static void *snapshot_directory(struct snapshot *s, void *object)
{
	struct file *f = file_snapshot_reopen(s, object);
	snap_check(s, f->ops == &dir_file_ops, "path");
	SNAP_IF(s, "listing", f->data && f->pos) {
		struct listing *listing = f->data = f->data ?: snapshot_made(s, kalloc(sizeof *listing));
		SNAP_COUNT(s, "entry", i, listing_count(listing)) {
			const char *name = snapshot_entry_name(s, SAVED(s, listing_at(listing, i).name));
			uint64_t ino = snap_number(s, "ino", listing_at(listing, i).ino);
			mode_t format = snap_up_to(s, "format", listing_at(listing, i).mode, S_IFMT);
			if (s->loading)
				listing_add(listing, name, ino, format);
		}
		snapshot_made(s, listing_failed(listing) ? NULL : listing);
	}
	return f;
}

SNAPSHOT_TYPE(file, directory, &dir_file_ops, snapshot_directory);
