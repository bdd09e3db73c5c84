/* Open regular files of the host file system. Each holds a descriptor, so it outlives its name. */
#include "fs/host/host.h"
#include "fs/host/system_file.h"
#include "fs/host/untrusted.h"
#include "fs/regular.h"
#include "fs/snapshot/snapshot.h"
#include "fs/state.h"

static int fd_of(const struct file *f)
{
	return ((const struct descriptor *)f->data)->fd;
}

static struct disk_usage *disk_usage_of(const struct inode *inode)
{
	return &((struct host_inode *)inode->data)->usage;
}

static ssize_t host_fs_read(struct caller *c, struct file *f, struct io *io)
{
	if (host_node_of(f->inode)->grant->immutable && system_file_ends_at(f->inode, io->pos))
		return 0;
	return host_descriptor_read(f->data, io->buf, io->size, io->pos);
}

static ssize_t host_fs_write(struct caller *c, struct file *f, struct io *io)
{
	if (!io->size)
		return 0;
	if (io->append)
		host_fs_refresh(c, f->inode);
	int err = regular_prepare_write(c, f, io);
	ssize_t size = err ?: disk_usage_reserve(disk_usage_of(f->inode), io->pos, io->size);
	if (size < 0)
		return size;
	int fd = fd_of(f), flags = io->append ? RWF_APPEND : 0;
	if (f->flags & O_DSYNC)
		flags |= (f->flags & O_SYNC) == O_SYNC ? RWF_SYNC : RWF_DSYNC;
	return UNLOCKED(host_pwrite(fd, io->buf, size, io->pos, flags));
}

static off_t host_fs_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (whence != SEEK_SET && whence != SEEK_CUR)
		host_fs_refresh(c, f->inode);
	return regular_seek(c, f, offset, whence, fd_of(f));
}

static int host_fs_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	const struct descriptor *d = f->data;
	disk_usage_of(f->inode)->mapped |= may_write;
	*out = (struct map_source){ d->fd, d->id, host_node_may_stay_mapped(host_node_of(f->inode)) };
	return 0;
}

static int host_fs_sync(struct caller *c, struct file *f, bool data_only)
{
	int fd = fd_of(f);
	return host_node_of(f->inode)->grant->writable ? UNLOCKED(host_fsync(fd)) : 0;
}

static void host_fs_close(struct file *f)
{
	if (f->writable) {
		disk_usage_close(disk_usage_of(f->inode));
		host_node_of(f->inode)->guest_modified = disk_usage_of(f->inode)->modified;
	}
	host_node_close(host_node_of(f->inode), f->data);
	untrusted_end(host_node_of(f->inode));
}

static const struct file_ops host_file_ops = {
	.read = host_fs_read,
	.write = host_fs_write,
	.seek = host_fs_seek,
	.map = host_fs_map,
	.sync = host_fs_sync,
	.release = host_fs_close,
	.seekable = true,
	.write_syncs = true,
};

/* The host clears set-id bits on a write, but not on a store through a mapping. */
static int clear_host_setid(int fd)
{
	struct statx st;
	int err = host_statx(fd, "", &st);
	if (err || !(st.stx_mode & (S_ISUID | S_ISGID)))
		return err;
	return host_fchmod(fd, st.stx_mode & (ACCESSPERMS | S_ISVTX)) ? -EACCES : 0;
}

int host_fs_open(struct caller *c, struct file *f)
{
	struct descriptor *d;
	int err = f->writable ? untrusted_copy_up(f->inode) : 0;
	err = err ?: host_node_open(host_node_of(f->inode), f->writable, &d);
	if (err)
		return err;
	if (f->writable)
		untrusted_begin(host_node_of(f->inode));
	f->ops = &host_file_ops;
	f->data = d;
	if (f->writable)
		disk_usage_open(disk_usage_of(f->inode), &c->vfs->storage, d->fd, f->inode->blocks);
	return f->writable && f->inode->mode & (S_ISUID | S_ISGID) ? clear_host_setid(d->fd) : 0;
}

int host_fs_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	struct disk_usage *usage = disk_usage_of(f->inode);
	int fd = fd_of(f),
	    err = mode & FALLOC_FL_PUNCH_HOLE ? 0 : disk_usage_reserve_all(usage, offset, size);
	err = err ?: UNLOCKED(host_fallocate(fd, mode, offset, size));
	disk_usage_update(usage);
	return err;
}

int host_fs_resize(struct host_node *node, off_t size)
{
	struct descriptor *d;
	int err = host_node_open(node, true, &d);
	if (err)
		return err;
	int fd = d->fd;
	struct disk_usage *usage = disk_usage_of(node->inode);
	disk_usage_open(usage, &node->inode->fs->vfs->storage, fd, node->inode->blocks);
	err = UNLOCKED(host_ftruncate(fd, size));
	usage->unsettled = true;
	disk_usage_close(usage);
	host_node_close(node, d);
	return err;
}

static int flush(struct host_node *node, int (*host_flush)(int fd))
{
	if (!node->grant->writable)
		return 0;
	if (S_ISREG(node->type)) /* the root of its grant, whose descriptor is always held */
		return node->reader.open ? UNLOCKED(host_flush(node->reader.fd)) : 0;
	int fd = host_node_open_dir(node);
	if (fd < 0)
		return fd;
	int err = UNLOCKED(host_flush(fd));
	host_close(fd);
	return err;
}

int host_fs_sync_dir(struct inode *dir)
{
	return flush(host_node_of(dir), host_fsync);
}

int host_fs_sync_all(struct filesystem *fs)
{
	return flush(host_node_of(fs->root->inode), host_syncfs);
}

SNAPSHOT_TYPE(file, host, &host_file_ops, file_snapshot_reopen);
