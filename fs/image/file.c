/* The regular files of an image. They are read and mapped from the store, so sandboxes share their pages, and
 * are copied when they are first written. */
#include "fs/attr.h"
#include "fs/image/inode.h"
#include "fs/regular.h"
#include "fs/snapshot/snapshot.h"
#include "fs/state.h"
#include "hostfilter/host.h"

static bool is_copied(const struct inode *inode)
{
	return inode->ops == &image_copied_ops;
}

/* Holds the descriptor of the data file. The store does not change, so one that was closed opens again. */
static int hold_data(struct inode *inode, struct descriptor **out)
{
	struct image_fs *own = inode->fs->data;
	struct image_inode *i = image_inode_of(inode);
	struct descriptor_cache *cache = &inode->fs->vfs->descriptors;
	struct descriptor *d = i->node.file ? &i->own_file : &own->packs[i->node.layer];
	if (!d->open) {
		struct image_data_name name = image_data_name(i->node.layer, i->node.file);
		int err = descriptor_open(cache, d, own->dir, name.text, O_RDONLY, 0);
		if (err)
			return err == -ENFILE ? err : -EIO;
	}
	descriptor_hold(cache, d);
	*out = d;
	return 0;
}

static void release_data(struct inode *inode, struct descriptor *d)
{
	descriptor_release(&inode->fs->vfs->descriptors, d);
}

static int copy_bytes(struct inode *inode, off_t limit)
{
	struct image_inode *i = image_inode_of(inode);
	struct descriptor *d;
	int err = hold_data(inode, &d);
	if (err)
		return err;
	off_t lacking = tmp_bytes_copy_from(&i->bytes, d->fd, (off_t)i->node.at, MIN(inode->size, limit));
	release_data(inode, d);
	if (lacking)
		tmp_bytes_free(&i->bytes);
	return lacking > 0 ? -EIO : (int)lacking;
}

/* Gives the file bytes of its own, up to `limit` of them. May sleep. */
static int copy_up(struct caller *c, struct inode *inode, off_t limit)
{
	if (is_copied(inode))
		return 0;
	{
		WITH_MUTEX(&image_inode_of(inode)->copying);
		if (is_copied(inode))
			return 0;
		int err = limit && inode->size ? copy_bytes(inode, limit) : 0;
		if (err)
			return err;
		inode->ops = &image_copied_ops;
		tmp_refresh(c, inode);
	}
	if (inode->shared_maps)
		c->ops->remap_inode(c, inode);
	return 0;
}

static int prepare_change(struct caller *c, struct dentry *dentry, off_t limit)
{
	int err = copy_up(c, dentry->inode, limit);
	if (!err)
		dentry_claim(dentry);
	return err;
}

int image_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	int err = change->mask & ATTR_SIZE ? copy_up(c, dentry->inode, change->size) : 0;
	if (err)
		return err;
	dentry_claim(dentry);
	return tmp_setattr(c, dentry, change);
}

int image_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	return prepare_change(c, f->path.dentry, INT64_MAX) ?: tmp_allocate(c, f, mode, offset, size);
}

static ssize_t image_read(struct caller *c, struct file *f, struct io *io)
{
	if (is_copied(f->inode))
		return tmp_file_ops.read(c, f, io);
	if (io->pos >= f->inode->size)
		return 0;
	struct descriptor *d;
	int err = hold_data(f->inode, &d);
	if (err)
		return err;
	size_t size = MIN(io->size, (uint64_t)(f->inode->size - io->pos));
	off_t at = (off_t)image_inode_of(f->inode)->node.at + io->pos;
	int fd = d->fd;
	ssize_t got = UNLOCKED(host_pread(fd, io->buf, size, at, 0));
	release_data(f->inode, d);
	return got || !size ? got : -EIO; /* the store's file has been cut short */
}

static ssize_t image_write(struct caller *c, struct file *f, struct io *io)
{
	if (!io->size)
		return 0;
	return prepare_change(c, f->path.dentry, INT64_MAX) ?: tmp_file_ops.write(c, f, io);
}

static off_t image_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (is_copied(f->inode))
		return tmp_file_ops.seek(c, f, offset, whence);
	return regular_seek(c, f, offset, whence, -1);
}

/* A mapping of a pack would show the files that follow, so a packed file is copied first. An open file's
 * data is the descriptor that its mappings need, once it has any. */
static int image_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	int err = 0;
	if (may_write)
		err = prepare_change(c, f->path.dentry, INT64_MAX);
	else if (!image_inode_of(f->inode)->node.file)
		err = copy_up(c, f->inode, INT64_MAX);
	if (err)
		return err;
	if (is_copied(f->inode))
		return tmp_file_ops.map(c, f, may_write, out);
	struct descriptor *d = f->data;
	err = d ? 0 : hold_data(f->inode, &d);
	if (err)
		return err;
	f->data = d;
	*out = (struct map_source){ d->fd, d->id, .lasting = true };
	return 0;
}

static void image_close(struct file *f)
{
	if (f->data)
		release_data(f->inode, f->data);
}

static const struct file_ops image_file_ops = {
	.read = image_read,
	.write = image_write,
	.ioctl = attr_flags_ioctl,
	.seek = image_seek,
	.map = image_map,
	.sync = tmp_sync,
	.release = image_close,
	.seekable = true,
};

int image_file_open(struct caller *c, struct file *f)
{
	f->ops = &image_file_ops;
	return 0;
}

int image_file_transfer(struct inode *inode, layer_sink *sink, void *context)
{
	struct descriptor *d;
	int err = hold_data(inode, &d);
	if (err)
		return err;
	err = layer_transfer(d->fd, image_inode_of(inode)->node.at, inode->size, sink, context);
	release_data(inode, d);
	return err;
}

SNAPSHOT_TYPE(file, image, &image_file_ops, file_snapshot_reopen);
