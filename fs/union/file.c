/* The open files of a union. Each passes its calls on to an open file of a layer. */
#include "fs/attr.h"
#include "fs/snapshot/snapshot.h"
#include "fs/union/inode.h"

/* A lower file stays open after a copy-up, for the private mappings that were made of it. */
struct union_file {
	struct file *lower, *upper;
};

int union_open_real(struct caller *c, const struct filesystem *fs, const struct path *real, uint32_t flags,
		    struct file **out)
{
	AS_MOUNTER(c, fs);
	/* O_NONBLOCK, because the wait for a lease would drop the kernel lock. */
	return vfs_open_path(c, real, (flags & (O_ACCMODE | O_APPEND | O_SYNC)) | O_NONBLOCK, out);
}

/* *out is borrowed for as long as `f` is open. */
static int real_file(struct caller *c, struct file *f, struct file **out)
{
	struct union_file *own = f->data;
	struct file **real = union_of(f->inode)->upper.dentry ? &own->upper : &own->lower;
	int err = *real ? 0 : union_open_real(c, f->inode->fs, union_real(f->inode), f->flags, real);
	*out = *real;
	return err;
}

static ssize_t union_read(struct caller *c, struct file *f, struct io *io)
{
	struct file *real;
	struct io step = *io;
	return real_file(c, f, &real) ?: file_read_io(c, real, &step);
}

/* It goes by the real file's offset, which alone tells where an append has put the bytes. */
static ssize_t union_write(struct caller *c, struct file *f, struct io *io)
{
	struct file *real;
	int err = real_file(c, f, &real);
	if (err)
		return err;
	struct io step = *io;
	step.pos = -1;
	real->pos = io->pos;
	ssize_t done = file_write_io(c, real, &step);
	union_show(f->inode);
	if (done <= 0)
		return done;
	io->pos = real->pos - done;
	f->inode->size = MAX(f->inode->size, real->pos);
	return done;
}

static off_t union_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	struct file *real;
	if (whence == SEEK_SET || whence == SEEK_CUR)
		return file_seek_by_size(c, f, offset, whence);
	return real_file(c, f, &real) ?: file_seek(c, real, offset, whence);
}

static int union_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	struct file *real;
	return real_file(c, f, &real) ?: file_map(c, real, may_write, out);
}

static int union_sync(struct caller *c, struct file *f, bool data_only)
{
	struct file *real;
	return real_file(c, f, &real) ?: file_sync(c, real, data_only);
}

int union_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	struct file *real;
	int err = real_file(c, f, &real) ?: file_allocate(c, real, mode, offset, size);
	inode_refresh(c, f->inode);
	return err;
}

static void union_close(struct file *f)
{
	struct union_file *own = f->data;
	file_put(own->lower);
	file_put(own->upper);
	kfree(own);
}

static const struct file_ops union_file_ops = {
	.read = union_read,
	.write = union_write,
	.seek = union_seek,
	.map = union_map,
	.sync = union_sync,
	.release = union_close,
	.seekable = true,
};

SNAPSHOT_TYPE(file, union, &union_file_ops, file_snapshot_reopen);

const struct file *union_written_file(const struct file *f)
{
	return f->ops == &union_file_ops && f->writable ? ((const struct union_file *)f->data)->upper : NULL;
}

int union_open(struct caller *c, struct file *f)
{
	int err = f->writable ? union_copy_up(c, f->path.dentry, f->flags & O_TRUNC ? 0 : INT64_MAX) : 0;
	if (err)
		return err;
	f->data = kalloc(sizeof(struct union_file));
	if (!f->data)
		return -ENOMEM;
	f->ops = &union_file_ops;
	struct file *real;
	return real_file(c, f, &real);
}
