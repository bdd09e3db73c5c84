/* The regular files of a tmpfs, and those that the guest has written in an overlay. */
#include <linux/falloc.h>

#include "fs/attr.h"
#include "fs/dentry.h"
#include "fs/regular.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tmp/node.h"
#include "fs/tmp/room.h"

static void show_size(struct inode *inode)
{
	const struct tmp_bytes *bytes = inode->data;
	inode->size = bytes->size;
	uint64_t allocated = bytes->charged;
	if (bytes->place == TMP_DEFERRED)
		allocated = bytes->origin.in_snapshot ? bytes->stored : page_up(bytes->size);
	inode->blocks = allocated / S_BLKSIZE;
}

void tmp_refresh(struct caller *c, struct inode *inode)
{
	if (!S_ISREG(inode->mode))
		return;
	struct timespec when;
	if (tmp_bytes_was_stored_to(inode->data, &when))
		inode->mtime = inode->ctime = when;
	tmp_bytes_recount(inode->data);
	show_size(inode);
}

int tmp_resize(struct inode *inode, off_t size)
{
	tmp_bytes_wait(inode->data);
	if (regular_seals_forbid_size(inode, size))
		return -EPERM; /* it was sealed during the wait */
	int err = tmp_bytes_resize(inode->data, size);
	show_size(inode);
	return err;
}

int tmp_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	int err = change->mask & ATTR_SIZE ? tmp_resize(dentry->inode, change->size) : 0;
	if (err)
		return err;
	/* An earlier store through a mapping must not undo it. A file that still shows the bytes of the host
	 * or of an image has had none, and its size is not ours to refresh. */
	const struct tmp_bytes *bytes = dentry->inode->data;
	if (change->mask & ATTR_TIMES && S_ISREG(dentry->inode->mode) && bytes->may_store)
		tmp_refresh(c, dentry->inode);
	inode_apply(dentry->inode, change);
	return 0;
}

int tmp_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	struct inode *inode = f->inode;
	tmp_bytes_wait(inode->data);
	if (mode & FALLOC_FL_PUNCH_HOLE ? inode_write_sealed(inode)
					: inode->seals & F_SEAL_GROW && offset + size > inode->size)
		return -EPERM;
	int err = tmp_bytes_allocate(inode->data, mode, offset, size);
	show_size(inode);
	if (!err)
		inode_mark_modified(inode);
	return err;
}

static ssize_t tmp_read(struct caller *c, struct file *f, struct io *io)
{
	if (!(f->flags & O_NOATIME))
		path_mark_accessed(&f->path);
	return tmp_bytes_read(f->inode->data, io->buf, io->size, io->pos);
}

static ssize_t tmp_write(struct caller *c, struct file *f, struct io *io)
{
	struct inode *inode = f->inode;
	if (!io->size)
		return 0;
	tmp_bytes_wait(inode->data);
	int err = regular_prepare_write(c, f, io);
	if (err)
		return err;
	if (inode_write_sealed(inode) ||
	    (inode->seals & F_SEAL_GROW && io->pos + (off_t)io->size > inode->size))
		return -EPERM;
	ssize_t done = tmp_bytes_write(inode->data, io->buf, io->size, io->pos);
	show_size(inode);
	inode_mark_modified(inode);
	return done;
}

int tmp_write_on_heap(struct inode *inode, const void *from, size_t size, off_t pos)
{
	int err = tmp_bytes_write_on_heap(inode->data, from, size, pos);
	show_size(inode);
	return err;
}

static off_t tmp_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (whence == SEEK_DATA || whence == SEEK_HOLE)
		return tmp_bytes_search(f->inode->data, offset, whence);
	return file_seek_by_size(c, f, offset, whence);
}

static int tmp_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	if (may_write && f->inode->flags & INODE_APPEND_ONLY)
		return -EACCES;
	if (may_write && inode_write_sealed(f->inode))
		return -EPERM;
	if (f->path.mount && !(f->flags & O_NOATIME))
		path_mark_accessed(&f->path);
	return tmp_bytes_map(f->inode->data, may_write, f->inode->writers > 0, out);
}

int tmp_sync(struct caller *c, struct file *f, bool data_only)
{
	return 0; /* it ends with the sandbox, whatever is flushed */
}

const struct file_ops tmp_file_ops = {
	.read = tmp_read,
	.write = tmp_write,
	.ioctl = attr_flags_ioctl,
	.seek = tmp_seek,
	.map = tmp_map,
	.sync = tmp_sync,
	.seekable = true,
};

SNAPSHOT_TYPE(file, tmp, &tmp_file_ops, file_snapshot_reopen);
