/* read, write and their kin. Bytes pass through a kernel buffer, a chunk at a time. */
#include "syscalls/read_write.h"

#include "fs/inode.h"
#include "net/tcp/tcp.h"
#include "sentry/mm.h"
#include "syscalls/socket.h"
#include "syscalls/syscalls.h"

enum {
	STREAM_CHUNK = 64 << 10, /* a pipe's worth */
	FILE_CHUNK = 256 << 10,	 /* still in the processor's cache when it is copied again */
	UNSPLIT_MAX = 8 << 20,	 /* for a datagram, and for an append, which others may not cut into */
};

static size_t chunk_size(const struct file *f, const struct io *io, size_t size)
{
	if (f->datagram || (io->append && f->ops->seekable))
		return MIN(size, UNSPLIT_MAX);
	return MIN(size, f->ops->seekable ? FILE_CHUNK : STREAM_CHUNK);
}

static int apply_flags(struct task *t, struct io *io, int flags)
{
	if (report_unknown_flags(t, flags, RWF_KNOWN))
		return -EOPNOTSUPP;
	if (flags & RWF_APPEND && flags & ABI_RWF_NOAPPEND)
		return -EINVAL;
	io->nonblock |= flags & RWF_NOWAIT;
	io->append = (io->append || flags & RWF_APPEND) && !(flags & ABI_RWF_NOAPPEND);
	return 0;
}

/* As in Linux, a signal cuts short a read of a device like zero, and only death one of data that is there. */
static bool should_stop(struct task *t, const struct file *f)
{
	bool is_endless = f->ops->seekable && !file_has_blocks(f);
	return is_endless ? caller_should_yield(&t->caller) : t->caller.killed;
}

/* Linux notices a bad buffer only when it has something to put there. */
static ssize_t read_to_nowhere(struct caller *c, struct file *f, struct io io)
{
	if (f->ops->seekable) {
		ssize_t got = file_read(c, f, &(char){ 0 }, 1,
					io.pos >= 0 ? io.pos : MAX(file_seek(c, f, 0, SEEK_CUR), 0));
		return got > 0 ? -EFAULT : got;
	}
	if (!f->ops->read)
		return S_ISDIR(f->inode->mode) ? -EISDIR : -EINVAL;
	for (uint32_t events; !((events = file_poll(c, f)) & POLLIN) && f->waiters;) {
		if (events & (POLLHUP | POLLERR))
			return 0;
		int err = io_wait(c, f->waiters, io.nonblock);
		if (err)
			return err;
	}
	return -EFAULT;
}

static ssize_t read_chunks(struct task *t, struct file *f, struct iov *iov, struct io io)
{
	size_t chunk = io.size, done = 0;
	WITH_OFFSET(f, io.pos);
	for (;;) {
		ssize_t got = file_read_io(&t->caller, f, &io);
		if (got <= 0)
			return done ? (ssize_t)done : got;
		size_t copied = iov_scatter(t, iov, io.buf, got);
		done += copied;
		if (copied < (size_t)got) {
			if (held_offset && !f->ops->own_offset)
				f->pos -= got - (off_t)copied;
			return done ? (ssize_t)done : -EFAULT;
		}
		if (copied < io.size || f->datagram || !iov->size || should_stop(t, f))
			return done;
		if (S_ISSOCK(f->inode->mode) && file_poll(&t->caller, f) & POLLERR)
			return done; /* another read would take the error, which is for the next call */
		io.size = iov_span(t, iov, chunk, PROT_WRITE);
		io.nonblock |= !f->ops->seekable;
		if (!io.size)
			return done;
	}
}

ssize_t read_to_guest(struct task *t, struct file *f, struct iov *iov, off_t pos, int rw_flags)
{
	struct io io = io_for(f, NULL, 0, pos);
	int err = apply_flags(t, &io, rw_flags);
	if (err)
		return err;
	/* Directories, and the files that give whole records, refuse even a read of nothing. */
	if (!iov->size && f->ops->read && f->inode->mode & S_IFMT && !S_ISDIR(f->inode->mode))
		return 0;
	if (tcp_of_file(f)) {
		AUTO_MESSAGE m = { .flags = io.nonblock ? MSG_DONTWAIT : 0 };
		return socket_receive_pieces(t, socket_of(f), iov, &m);
	}
	io.append = false;
	io.size = iov_span(t, iov, chunk_size(f, &io, iov->size), PROT_WRITE);
	if (iov->size && !io.size)
		return read_to_nowhere(&t->caller, f, io);
	BOUNCE(space);
	io.buf = bounce_reserve(&space, io.size);
	return io.buf ? read_chunks(t, f, iov, io) : -ENOMEM;
}

static ssize_t write_chunks(struct task *t, struct file *f, struct iov *iov, struct io io)
{
	size_t chunk = io.size, done = 0;
	WITH_OFFSET(f, io.pos);
	do {
		size_t wanted = MIN(chunk, iov->size);
		io.size = iov_gather(t, iov, io.buf, wanted);
		/* After a fault a file takes every good byte, a stream whole pages, a datagram none. */
		if (io.size < wanted && !f->ops->seekable)
			io.size = f->datagram ? 0 : page_down(io.size);
		ssize_t put = io.size || !wanted ? file_write_io(&t->caller, f, &io) : -EFAULT;
		if (put < 0)
			return done ? (ssize_t)done : put;
		done += put;
		io.continues = true;
		if ((size_t)put < wanted)
			break;
	} while (iov->size && !t->caller.killed);
	return done;
}

ssize_t write_from_guest(struct task *t, struct file *f, struct iov *iov, off_t pos, int rw_flags)
{
	struct io io = io_for(f, NULL, iov->size, pos);
	int err = apply_flags(t, &io, rw_flags);
	if (err)
		return err;
	if (f->ops->ignores_writes || !f->ops->write)
		return file_write_io(&t->caller, f, &io);
	if (!iov->size && !f->datagram && f->inode->mode & S_IFMT)
		return 0;
	if (tcp_of_file(f))
		return socket_send_pieces(
			t, socket_of(f), iov,
			&(struct socket_message){ .flags = io.nonblock ? MSG_DONTWAIT : 0 });
	if (f->datagram && iov->size > UNSPLIT_MAX)
		return -EMSGSIZE;
	io.size = chunk_size(f, &io, iov->size);
	BOUNCE(space);
	io.buf = bounce_reserve(&space, io.size);
	ssize_t put = io.buf ? write_chunks(t, f, iov, io) : -ENOMEM;

	bool synced = (f->flags & O_DSYNC && !f->ops->write_syncs) || rw_flags & (RWF_DSYNC | RWF_SYNC);
	if (put <= 0 || !synced || !f->ops->sync)
		return put;
	return file_sync(&t->caller, f, (f->flags & O_SYNC) != O_SYNC && !(rw_flags & RWF_SYNC)) ?: put;
}

enum shape { READS = 0, WRITES = 1, VECTORED = 2 };

/* Every call of the family starts with the descriptor, the buffer or array, and its length. */
static long transfer(struct task *t, const struct sysargs *a, enum shape shape, off_t pos, int rw_flags)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	if (pos >= 0 && !f->ops->seekable && !S_ISDIR(f->inode->mode))
		return -ESPIPE;
	if (!(shape & WRITES ? f->writable : f->readable))
		return -EBADF;
	AUTO_IOV iov = { 0 };
	int err = shape & VECTORED ? iov_import(t, &iov, arg_addr(a, 1), arg_uint(a, 2))
				   : iov_single(&iov, arg_addr(a, 1), arg_ulong(a, 2));
	if (err || (shape & VECTORED && !iov.size))
		return err;
	iov_resume(t, &iov);
	ssize_t result = (shape & WRITES ? write_from_guest : read_to_guest)(t, f, &iov, pos, rw_flags);
	result = freeze_conclude_transfer(t, result);
	task_count_io(t, shape & WRITES, MAX(result, 0));
	return result;
}

static long transfer_at(struct task *t, const struct sysargs *a, enum shape shape)
{
	return arg_long(a, 3) < 0 ? -EINVAL : transfer(t, a, shape, arg_long(a, 3), 0);
}

static long transfer_with_flags(struct task *t, const struct sysargs *a, enum shape shape)
{
	return arg_long(a, 3) < -1 ? -EINVAL
				   : transfer(t, a, shape | VECTORED, arg_long(a, 3), arg_int(a, 5));
}

long sys_read(struct task *t, const struct sysargs *a)
{
	return transfer(t, a, READS, -1, 0);
}

long sys_write(struct task *t, const struct sysargs *a)
{
	return transfer(t, a, WRITES, -1, 0);
}

long sys_readv(struct task *t, const struct sysargs *a)
{
	return transfer(t, a, READS | VECTORED, -1, 0);
}

long sys_writev(struct task *t, const struct sysargs *a)
{
	return transfer(t, a, WRITES | VECTORED, -1, 0);
}

long sys_pread64(struct task *t, const struct sysargs *a)
{
	return transfer_at(t, a, READS);
}

long sys_pwrite64(struct task *t, const struct sysargs *a)
{
	return transfer_at(t, a, WRITES);
}

long sys_preadv(struct task *t, const struct sysargs *a)
{
	return transfer_at(t, a, READS | VECTORED);
}

long sys_pwritev(struct task *t, const struct sysargs *a)
{
	return transfer_at(t, a, WRITES | VECTORED);
}

long sys_preadv2(struct task *t, const struct sysargs *a)
{
	return transfer_with_flags(t, a, READS);
}

long sys_pwritev2(struct task *t, const struct sysargs *a)
{
	return transfer_with_flags(t, a, WRITES);
}

long sys_lseek(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	return f ? file_seek(&t->caller, f, arg_long(a, 1), arg_int(a, 2)) : -EBADF;
}
