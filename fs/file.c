/* Open files: their lifetime, and Linux's default for each operation. */
#include "fs/file.h"

#include "common/heap.h"
#include "fs/dnotify.h"
#include "fs/epoll.h"
#include "fs/host/fd_eviction.h"
#include "fs/landlock.h"
#include "fs/lease.h"
#include "fs/lock.h"
#include "fs/vfs.h"

struct file *file_new(struct caller *c, const struct file_ops *ops, struct inode *inode,
		      const struct path *path, uint32_t flags)
{
	struct file *f = kalloc(sizeof *f);
	if (!f)
		return NULL;
	uint32_t access = flags & O_PATH ? O_ACCMODE : flags & O_ACCMODE;
	f->refs = 1;
	f->ops = ops;
	f->inode = inode_get(inode);
	if (path)
		f->path = path_get(path);
	f->opener = cred_get(c->cred);
	f->flags = flags & ~O_CLOEXEC;
	f->readable = access == O_RDONLY || access == O_RDWR;
	f->writable = access == O_WRONLY || access == O_RDWR;
	return f;
}

struct file *file_new_anon(struct caller *c, const struct file_ops *ops, mode_t mode, uint32_t flags)
{
	AUTO(inode) inode = inode_new_anon(c, mode);
	return inode ? file_new(c, ops, inode, NULL, flags) : NULL;
}

struct file *file_get(struct file *f)
{
	f->refs++;
	return f;
}

static void owner_free(struct file_owner *owner)
{
	if (!owner)
		return;
	wait_remove(&owner->entry);
	pid_put(owner->pid);
	cred_put(owner->cred);
	kfree(owner);
}

void file_put(struct file *f)
{
	if (!f || --f->refs)
		return;
	file_recall(f);
	epoll_forget(f);
	lease_end(f);
	dnotify_end(f);
	owner_free(f->owner);
	locks_release(f->inode, &f->locks);
	if (!fd_eviction_remove(f) && f->ops && f->ops->release) /* a failed open may have none */
		f->ops->release(f);
	vfs_file_closed(f);
	locks_note_closed(f->inode);
	path_put(&f->path);
	inode_put(f->inode);
	cred_put(f->opener);
	kfree(f);
}

static ssize_t transfer(struct caller *c, struct file *f, struct io *io, bool writing)
{
	__auto_type op = writing ? f->ops->write : f->ops->read;
	if (!op)
		return S_ISDIR(f->inode->mode) ? -EISDIR : -EINVAL;
	if (!writing && f->inode->awaited) {
		f->inode->awaited(c);
		return -ERESTARTNOINTR;
	}
	bool at_offset = io->pos < 0 && f->ops->seekable && !f->ops->own_offset;
	struct io step = *io;
	if (at_offset)
		step.pos = f->pos;
	if (step.pos >= 0 && step.size > (uint64_t)(INT64_MAX - step.pos))
		return -EINVAL;
	ssize_t moved = WITH_HOST_FD(f, op(c, f, &step));
	if (moved <= 0)
		return moved;
	if (at_offset)
		f->pos = step.pos + moved;
	else if (io->pos >= 0)
		io->pos += moved;
	file_notify(f, writing ? IN_MODIFY : IN_ACCESS);
	return moved;
}

ssize_t file_read_io(struct caller *c, struct file *f, struct io *io)
{
	return transfer(c, f, io, false);
}

ssize_t file_write_io(struct caller *c, struct file *f, struct io *io)
{
	return transfer(c, f, io, true);
}

static ssize_t transfer_once(struct caller *c, struct file *f, struct io io, bool writing)
{
	if (io.pos >= 0 && !f->ops->seekable)
		return -ESPIPE;
	if (!(writing ? f->writable : f->readable))
		return -EBADF;
	WITH_OFFSET(f, io.pos);
	return transfer(c, f, &io, writing);
}

ssize_t file_read(struct caller *c, struct file *f, void *buf, size_t size, off_t pos)
{
	return transfer_once(c, f, io_for(f, buf, size, pos), false);
}

ssize_t file_write(struct caller *c, struct file *f, const void *buf, size_t size, off_t pos)
{
	return transfer_once(c, f, io_for(f, buf, size, pos), true);
}

uint32_t file_poll(struct caller *c, struct file *f)
{
	return f->ops->poll ? f->ops->poll(c, f) : POLL_READABLE | POLL_WRITABLE;
}

uint32_t file_poll_for(struct caller *c, struct file *f, uint32_t want)
{
	if (f->inode->awaited && want & POLLIN) {
		f->inode->awaited(c);
		return 0;
	}
	return file_poll(c, f) & want;
}

int file_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	return f->ops->map ? WITH_HOST_FD(f, f->ops->map(c, f, may_write, out)) : -ENODEV;
}

int file_sync(struct caller *c, struct file *f, bool data_only)
{
	return f->ops->sync ? WITH_HOST_FD(f, f->ops->sync(c, f, data_only)) : -EINVAL;
}

long file_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	if (f->landlock_denied & RIGHT_IOCTL_DEV)
		return -EACCES;
	return f->ops->ioctl ? f->ops->ioctl(c, f, request, arg) : -ENOTTY;
}

off_t file_seek_by_size(struct caller *c, struct file *f, off_t offset, int whence)
{
	off_t size = f->inode->size;
	if ((whence == SEEK_DATA || whence == SEEK_HOLE) && (offset < 0 || offset >= size))
		return -ENXIO;
	if (whence == SEEK_HOLE)
		offset = size;
	else if (whence == SEEK_CUR || whence == SEEK_END)
		offset += whence == SEEK_CUR ? f->pos : size;
	return offset < 0 ? -EINVAL : offset;
}

off_t file_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (whence < SEEK_SET || whence > SEEK_HOLE)
		return -EINVAL;
	if (!f->ops->seek && !f->ops->seekable)
		return -ESPIPE;
	WITH_MUTEX(&f->pos_lock);
	off_t pos = WITH_HOST_FD(f, (f->ops->seek ?: file_seek_by_size)(c, f, offset, whence));
	if (pos >= 0)
		f->pos = pos;
	return pos;
}

int io_wait(struct caller *c, struct wait_queue *q, bool nonblock)
{
	return nonblock ? -EAGAIN : wait_interruptible(c, q) ? -ERESTARTSYS : 0;
}

off_t file_seek_nowhere(struct caller *c, struct file *f, off_t offset, int whence)
{
	return 0;
}

void file_free_data(struct file *f)
{
	kfree(f->data);
}

bool poll_concerns(uint32_t events, uint32_t want)
{
	if (events & POLLIN)
		events |= POLLRDNORM;
	if (events & POLLOUT)
		events |= POLLWRNORM;
	return !events || events & (want | POLLHUP);
}
