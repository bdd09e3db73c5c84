/* fcntl(2) and flock(2): descriptor flags, file locks and signal owners. */
#include <sys/file.h>

#include "fs/dnotify.h"
#include "fs/lease.h"
#include "fs/lock.h"
#include "fs/vfs.h"
#include "sentry/sigio.h"
#include "syscalls/syscalls.h"

#define ABI_F_DUPFD_QUERY 1027
#define ABI_F_CREATED_QUERY 1028
#define SETTABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME)

static long duplicate(struct task *t, struct file *f, uint32_t lowest, bool cloexec)
{
	if (lowest >= (uint32_t)fd_limit(&t->caller))
		return -EINVAL;
	int fd = fd_table_reserve(&t->caller, t->files, (int)lowest);
	if (fd >= 0)
		fd_table_fill(t->files, fd, f, cloexec);
	return fd;
}

static long set_flags(struct task *t, struct file *f, int fd, uint32_t flags)
{
	if ((flags ^ f->flags) & O_APPEND && f->inode->flags & INODE_APPEND_ONLY)
		return -EPERM;
	if (flags & ~f->flags & O_NOATIME && !inode_owned_by(f->inode, t->caller.cred))
		return -EPERM;
	if (flags & O_DIRECT && !S_ISFIFO(f->inode->mode) && !file_has_blocks(f))
		return -EINVAL;
	if (sigio_enable(t, f, fd, flags & O_ASYNC) == -ENOMEM) /* a file that cannot signal ignores it */
		return -ENOMEM;
	f->flags = (f->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
	return 0;
}

/* Linux's flock_to_posix_lock. */
static int decode_range(struct task *t, struct file *f, const struct flock *from, struct lock *lock)
{
	off_t base = 0;
	if (from->l_whence == SEEK_CUR) {
		base = f->ops->own_offset ? MAX(file_seek(&t->caller, f, 0, SEEK_CUR), 0) : f->pos;
	} else if (from->l_whence == SEEK_END) {
		inode_refresh(&t->caller, f->inode);
		base = f->inode->size;
	} else if (from->l_whence != SEEK_SET) {
		return -EINVAL;
	}
	off_t start;
	if (__builtin_add_overflow(base, from->l_start, &start))
		return -EOVERFLOW;
	if (start < 0 || start + MIN(from->l_len, 0) < 0)
		return -EINVAL;
	if (from->l_len > 0 && from->l_len - 1 > INT64_MAX - start)
		return -EOVERFLOW;
	lock->first = start + MIN(from->l_len, 0);
	lock->last = from->l_len ? start + MAX(from->l_len, 0) - 1 : INT64_MAX;
	lock->type = from->l_type;
	return lock->type == F_RDLCK || lock->type == F_WRLCK || lock->type == F_UNLCK ? 0 : -EINVAL;
}

static long test_range(struct task *t, struct file *f, struct lock *lock, struct flock *wire, gaddr_t addr)
{
	if (lock_test(f, lock))
		return -ENOLCK;
	wire->l_type = (short)lock->type;
	if (lock->type != F_UNLCK) {
		wire->l_whence = SEEK_SET;
		wire->l_start = lock->first;
		wire->l_len = lock->last == INT64_MAX ? 0 : lock->last - lock->first + 1;
		wire->l_pid = lock->kind == LOCK_KIND_OFD ? -1 : caller_pid_nr(&t->caller, lock->pid);
	}
	return copy_out(t, addr, wire, sizeof *wire);
}

static long range_lock(struct task *t, struct file *f, int fd, int command, gaddr_t addr)
{
	bool ofd = command >= F_OFD_GETLK, testing = command == F_GETLK || command == F_OFD_GETLK;
	struct lock lock = { .kind = ofd ? LOCK_KIND_OFD : LOCK_KIND_POSIX,
			     .owner = ofd ? &f->locks : fd_table_lock_owner(t->files),
			     .pid = t->caller.pid };
	struct flock wire;
	if (copy_in(t, &wire, addr, sizeof wire))
		return -EFAULT;
	if (command == F_GETLK && wire.l_type != F_RDLCK && wire.l_type != F_WRLCK)
		return -EINVAL;
	int err = decode_range(t, f, &wire, &lock);
	if (err)
		return err;
	if (!testing && ((lock.type == F_RDLCK && !f->readable) || (lock.type == F_WRLCK && !f->writable)))
		return -EBADF;
	if (ofd && wire.l_pid)
		return -EINVAL;
	if (testing)
		return test_range(t, f, &lock, &wire, addr);

	err = lock_set(&t->caller, f, &lock, command == F_SETLKW || command == F_OFD_SETLKW);
	if (err || ofd || fd_table_peek(t->files, fd) == f)
		return err;
	/* Another thread closed the descriptor meanwhile, so no close is left to end this lock. */
	locks_release(f->inode, lock.owner);
	return -EBADF;
}

static long owner_command(struct task *t, struct file *f, int command, gaddr_t addr)
{
	struct f_owner_ex owner = sigio_owner(t, f);
	if (command == F_GETOWN_EX)
		return copy_out(t, addr, &owner, sizeof owner);
	return copy_in(t, &owner, addr, sizeof owner) ?: sigio_set_owner(t, f, owner);
}

/* Advice on how long written data will live, which is only remembered. */
static long write_hint(struct task *t, struct inode *inode, int command, gaddr_t addr)
{
	uint64_t hint = inode->write_hint;
	if (command == F_GET_RW_HINT)
		return copy_out(t, addr, &hint, sizeof hint);
	if (!inode_owned_by(inode, t->caller.cred))
		return -EPERM;
	if (copy_in(t, &hint, addr, sizeof hint))
		return -EFAULT;
	if (hint > RWH_WRITE_LIFE_EXTREME)
		return -EINVAL;
	inode->write_hint = hint;
	return 0;
}

/* The commands that an O_PATH descriptor refuses. */
static long open_file_command(struct task *t, struct file *f, const struct sysargs *a)
{
	int fd = arg_int(a, 0), command = arg_int(a, 1);
	switch (command) {
	case F_SETFL:
		return set_flags(t, f, fd, arg_uint(a, 2));
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return range_lock(t, f, fd, command, arg_addr(a, 2));
	case F_GETOWN:
		if (sigio_owner_id(t, f) < 0)
			t->regs.syscall_number = -1; /* so that no group's number passes for a restart */
		return sigio_owner_id(t, f);
	case F_SETOWN:
		return sigio_set_owner_id(t, f, arg_int(a, 2));
	case F_GETOWN_EX:
	case F_SETOWN_EX:
		return owner_command(t, f, command, arg_addr(a, 2));
	case F_GETSIG:
		return f->owner ? f->owner->signo : 0;
	case F_SETSIG:
		return sigio_set_signal(f, arg_uint(a, 2));
	case F_GETPIPE_SZ:
	case F_SETPIPE_SZ:
		return S_ISFIFO(f->inode->mode) && f->ops->fcntl
			       ? f->ops->fcntl(&t->caller, f, command, arg_ulong(a, 2))
			       : -EBADF;
	case F_GETLEASE:
		return lease_type(f);
	case F_SETLEASE:
		return sigio_subscribe(t, f, fd) ?: lease_set(&t->caller, f, arg_int(a, 2));
	case F_NOTIFY:
		return sigio_subscribe(t, f, fd) ?: dnotify_listen(f, arg_uint(a, 2));
	case F_GET_RW_HINT:
	case F_SET_RW_HINT:
		return write_hint(t, f->inode, command, arg_addr(a, 2));
	case F_GET_SEALS:
		return file_get_seals(f);
	case F_ADD_SEALS:
		return file_add_seals(f, arg_uint(a, 2));
	default:
		report_unsupported(t, "fcntl command", command);
		return -EINVAL;
	}
}

long sys_fcntl(struct task *t, const struct sysargs *a)
{
	int fd = arg_int(a, 0), command = arg_int(a, 1);
	AUTO(file) f = fd_table_lookup_raw(t->files, fd);
	if (!f)
		return -EBADF;
	switch (command) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		return duplicate(t, f, arg_uint(a, 2), command == F_DUPFD_CLOEXEC);
	case ABI_F_DUPFD_QUERY: {
		const struct file *other = fd_table_peek(t->files, arg_int(a, 2));
		return other ? other == f : -EBADF;
	}
	case ABI_F_CREATED_QUERY:
		return f->created;
	case F_GETFD:
		return fd_table_cloexec(t->files, fd) ? FD_CLOEXEC : 0;
	case F_SETFD:
		fd_table_set_cloexec(t->files, fd, arg_int(a, 2) & FD_CLOEXEC);
		return 0;
	case F_GETFL:
		return f->flags;
	default:
		return f->flags & O_PATH ? -EBADF : open_file_command(t, f, a);
	}
}

long sys_flock(struct task *t, const struct sysargs *a)
{
	int operation = arg_int(a, 1) & ~LOCK_NB;
	if (operation & LOCK_MAND) /* Linux has ignored these since 5.15 */
		return 0;
	if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN)
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f || (operation != LOCK_UN && !f->readable && !f->writable))
		return -EBADF;
	int type = operation == LOCK_SH ? F_RDLCK : operation == LOCK_EX ? F_WRLCK : F_UNLCK;
	struct lock lock = { LOCK_KIND_FLOCK, type, 0, INT64_MAX, &f->locks, t->caller.pid };
	return lock_set(&t->caller, f, &lock, !(arg_int(a, 1) & LOCK_NB));
}
