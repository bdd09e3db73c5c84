/* splice, tee, vmsplice, sendfile and copy_file_range. */
#include "fs/splice.h"

#include "fs/inode.h"
#include "fs/pipe.h"
#include "syscalls/read_write.h"
#include "syscalls/syscalls.h"

#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

/* A file, and the offset that the guest may have given for it. */
struct operand {
	struct splice_end end;
	gaddr_t pos_addr;
};

static int pos_import(struct task *t, struct operand *o)
{
	o->end.pos = -1;
	return o->pos_addr.raw ? copy_in(t, &o->end.pos, o->pos_addr, sizeof o->end.pos) : 0;
}

static int pos_export(struct task *t, const struct operand *o)
{
	return copy_out_optional(t, o->pos_addr, &o->end.pos, sizeof o->end.pos);
}

static bool pos_valid(const struct operand *o)
{
	return !o->pos_addr.raw || (o->end.pos >= 0 && o->end.file->ops->seekable);
}

/* Linux splices neither directories nor the files that deal in records, like an eventfd. */
static bool can_splice(const struct file *f)
{
	return f->inode->mode & S_IFMT && !S_ISDIR(f->inode->mode);
}

static bool is_appending(const struct file *f)
{
	return f->flags & O_APPEND && !S_ISFIFO(f->inode->mode);
}

/* A call that a freeze has suspended goes on from the offsets that it has left. */
static size_t size_left(const struct task *t, size_t size)
{
	return caller_bytes_due(&t->caller, MIN(size, TRANSFER_MAX));
}

static long move(struct task *t, struct operand *in, struct operand *out, size_t size, bool nonblock)
{
	ssize_t moved = size ? splice_move(&t->caller, &in->end, &out->end, size, nonblock) : 0;
	if (moved >= 0 && (pos_export(t, out) || pos_export(t, in)))
		return -EFAULT;
	return freeze_conclude_transfer(t, moved);
}

long sys_splice(struct task *t, const struct sysargs *a)
{
	size_t size = arg_ulong(a, 4);
	uint32_t flags = arg_uint(a, 5);
	if (!size)
		return 0;
	if (report_unknown_flags(t, flags, SPLICE_FLAGS))
		return -EINVAL;
	AUTO(file) from = fd_get(t, arg_int(a, 0));
	AUTO(file) to = fd_get(t, arg_int(a, 2));
	if (!from || !to)
		return -EBADF;
	struct operand in = { { from }, arg_addr(a, 1) }, out = { { to }, arg_addr(a, 3) };
	if ((S_ISFIFO(from->inode->mode) && in.pos_addr.raw) ||
	    (S_ISFIFO(to->inode->mode) && out.pos_addr.raw))
		return -ESPIPE;
	if (pos_import(t, &out) || pos_import(t, &in))
		return -EFAULT;
	if (!from->readable || !to->writable)
		return -EBADF;
	/* A pipe of the host's may take only part of what is written, so its source must be able to keep the
	 * rest. */
	bool has_pipe = S_ISFIFO(from->inode->mode) || file_pipe(to) ||
			(S_ISFIFO(to->inode->mode) && (from->ops->seekable || from->ops->peek));
	if (!has_pipe || from->inode == to->inode || !pos_valid(&in) || !pos_valid(&out) ||
	    is_appending(to) || !can_splice(from) || !can_splice(to) || (ssize_t)size < 0)
		return -EINVAL;
	return move(t, &in, &out, size_left(t, size), flags & SPLICE_F_NONBLOCK);
}

long sys_tee(struct task *t, const struct sysargs *a)
{
	size_t size = arg_ulong(a, 2);
	uint32_t flags = arg_uint(a, 3);
	if (report_unknown_flags(t, flags, SPLICE_FLAGS))
		return -EINVAL;
	if (!size)
		return 0;
	AUTO(file) from = fd_get(t, arg_int(a, 0));
	AUTO(file) to = fd_get(t, arg_int(a, 1));
	if (!from || !to || !from->readable || !to->writable)
		return -EBADF;
	if (!S_ISFIFO(from->inode->mode) || !S_ISFIFO(to->inode->mode) || from->inode == to->inode)
		return -EINVAL;
	return splice_duplicate(&t->caller, from, to, size, flags & SPLICE_F_NONBLOCK);
}

/* The pipe gets a copy, so later changes to the guest's pages never show in it. */
long sys_vmsplice(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 3);
	if (report_unknown_flags(t, flags, SPLICE_FLAGS))
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f || (!f->readable && !f->writable))
		return -EBADF;
	AUTO_IOV iov = { 0 };
	int err = iov_import(t, &iov, arg_addr(a, 1), arg_ulong(a, 2));
	if (err || !iov.size)
		return err;
	if (!S_ISFIFO(f->inode->mode))
		return -EBADF;
	int rw_flags = flags & SPLICE_F_NONBLOCK ? RWF_NOWAIT : 0;
	if (!f->writable)
		return read_to_guest(t, f, &iov, -1, rw_flags);
	if (!file_pipe(f)) {
		iov_resume(t, &iov);
		return freeze_conclude_transfer(t, write_from_guest(t, f, &iov, -1, rw_flags));
	}
	ssize_t room = pipe_await_room(&t->caller, file_pipe(f), rw_flags);
	if (room < 0)
		return room;
	iov.size = MIN(iov.size, (size_t)room); /* it waits only for the first page */
	return write_from_guest(t, f, &iov, -1, rw_flags);
}

long sys_sendfile(struct task *t, const struct sysargs *a)
{
	size_t size = arg_ulong(a, 3);
	struct operand in = { .pos_addr = arg_addr(a, 2) }, out = { .end.pos = -1 };
	if (pos_import(t, &in))
		return -EFAULT;
	AUTO(file) from = in.end.file = fd_get(t, arg_int(a, 1));
	if (!from || !from->readable)
		return -EBADF;
	if (in.pos_addr.raw && !from->ops->seekable)
		return -ESPIPE;
	if (!pos_valid(&in) || (ssize_t)size < 0)
		return -EINVAL;
	AUTO(file) to = out.end.file = fd_get(t, arg_int(a, 0));
	if (!to || !to->writable)
		return -EBADF;
	if (!(from->ops->seekable || file_pipe(to)) || file_pipe(from) || is_appending(to) ||
	    !can_splice(from) || !can_splice(to))
		return -EINVAL;
	return move(t, &in, &out, size_left(t, size), false);
}

/* Returns how many of `size` bytes there are to copy. */
static ssize_t check_copy(struct task *t, const struct operand *in, const struct operand *out, uint64_t size)
{
	struct file *from = in->end.file, *to = out->end.file;
	if (S_ISDIR(from->inode->mode) || S_ISDIR(to->inode->mode))
		return -EISDIR;
	if (!S_ISREG(from->inode->mode) || !S_ISREG(to->inode->mode))
		return -EINVAL;
	if (!from->readable || !to->writable || to->flags & O_APPEND)
		return -EBADF;
	/* As in Linux since 5.19. Callers then copy by hand, which also serves files that show no size. */
	if (from->inode->fs != to->inode->fs)
		return -EXDEV;
	uint64_t read_at = in->pos_addr.raw ? in->end.pos : file_seek(&t->caller, from, 0, SEEK_CUR);
	uint64_t write_at = out->pos_addr.raw ? out->end.pos : file_seek(&t->caller, to, 0, SEEK_CUR);
	if (read_at + size < read_at || write_at + size < write_at)
		return -EOVERFLOW;
	if (!pos_valid(in) || !pos_valid(out))
		return -EINVAL;
	if (write_at >= INT64_MAX)
		return -EFBIG;
	inode_refresh(&t->caller, from->inode);
	uint64_t end = from->inode->size;
	size = MIN(size, MIN(end - MIN(read_at, end), INT64_MAX - write_at));
	bool overlap = from->inode == to->inode && write_at < read_at + size && read_at < write_at + size;
	return overlap ? -EINVAL : (ssize_t)size;
}

long sys_copy_file_range(struct task *t, const struct sysargs *a)
{
	AUTO(file) from = fd_get(t, arg_int(a, 0));
	AUTO(file) to = fd_get(t, arg_int(a, 2));
	if (!from || !to)
		return -EBADF;
	struct operand in = { { from }, arg_addr(a, 1) }, out = { { to }, arg_addr(a, 3) };
	if (pos_import(t, &in) || pos_import(t, &out))
		return -EFAULT;
	if (report_unknown_flags(t, arg_uint(a, 5), 0))
		return -EINVAL;
	ssize_t size = check_copy(t, &in, &out, caller_bytes_due(&t->caller, arg_ulong(a, 4)));
	if (size <= 0)
		return freeze_conclude_transfer(t, size);
	return move(t, &in, &out, MIN((size_t)size, size_left(t, SIZE_MAX)), false);
}
