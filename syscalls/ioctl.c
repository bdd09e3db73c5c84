/* ioctl(2) and vhangup(2). Requests that every file answers are served here, and others by its type. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "fs/tty/pty.h"
#include "sentry/sigio.h"
#include "syscalls/syscalls.h"

/* <linux/fs.h> clashes with libc's headers. */
#define ABI_FIGETBSZ _IO(0, 2)
#define ABI_FICLONE _IOW(0x94, 9, int)
#define ABI_FICLONERANGE _IOW(0x94, 13, struct abi_clone_range)

struct abi_clone_range {
	int64_t source_fd;
	uint64_t source_offset, size, offset;
};

static long set_switch(struct task *t, struct file *f, int fd, uint32_t request, gaddr_t arg)
{
	int on;
	if (copy_in(t, &on, arg, sizeof on))
		return -EFAULT;
	if (request == FIOASYNC)
		return sigio_enable(t, f, fd, on);
	f->flags = on ? f->flags | O_NONBLOCK : f->flags & ~O_NONBLOCK;
	return 0;
}

static long socket_owner(struct task *t, struct file *f, uint32_t request, gaddr_t arg)
{
	int id;
	if (request == FIOGETOWN || request == SIOCGPGRP)
		return copy_int_out(t, arg, sigio_owner_id(t, f));
	return copy_in(t, &id, arg, sizeof id) ?: sigio_set_owner_id(t, f, id);
}

static long stored_size(struct task *t, struct file *f, uint32_t request, gaddr_t arg)
{
	inode_refresh(&t->caller, f->inode);
	if (request == FIOQSIZE)
		return copy_out(t, arg, &(off_t){ (off_t)f->inode->blocks * S_BLKSIZE }, sizeof(off_t));
	if (request == ABI_FIGETBSZ)
		return copy_int_out(t, arg, PAGE_BYTES);
	return copy_int_out(t, arg, (int)(f->inode->size - file_seek(&t->caller, f, 0, SEEK_CUR)));
}

static long open_peer(struct task *t, struct file *master, uint32_t flags)
{
	AUTO(file) slave = NULL;
	return pty_open_slave(&t->caller, master, flags, &slave) ?: fd_install(t, slave, flags & O_CLOEXEC);
}

/* No file system here shares blocks between files, so it ends as on ext4 and tmpfs. */
static long clone_blocks(struct task *t, const struct file *to, uint32_t request, gaddr_t arg)
{
	struct abi_clone_range range = { (int64_t)arg.raw };
	if (request == ABI_FICLONERANGE && copy_in(t, &range, arg, sizeof range))
		return -EFAULT;
	AUTO(file) from = fd_get(t, (int)range.source_fd);
	if (!from)
		return -EBADF;
	if (from->inode->fs != to->inode->fs)
		return -EXDEV;
	if (S_ISDIR(from->inode->mode) || S_ISDIR(to->inode->mode))
		return -EISDIR;
	if (!S_ISREG(from->inode->mode) || !S_ISREG(to->inode->mode))
		return -EINVAL;
	return from->readable && to->writable && !(to->flags & O_APPEND) ? -EOPNOTSUPP : -EBADF;
}

long sys_ioctl(struct task *t, const struct sysargs *a)
{
	int fd = arg_int(a, 0);
	uint32_t request = arg_uint(a, 1);
	gaddr_t arg = arg_addr(a, 2);
	AUTO(file) f = fd_get(t, fd);
	if (!f)
		return -EBADF;
	mode_t mode = f->inode->mode;
	switch (request) {
	case FIOCLEX:
	case FIONCLEX:
		fd_table_set_cloexec(t->files, fd, request == FIOCLEX);
		return 0;
	case FIONBIO:
	case FIOASYNC:
		return set_switch(t, f, fd, request, arg);
	case ABI_FIGETBSZ:
		return stored_size(t, f, request, arg);
	case FIOQSIZE:
		return S_ISREG(mode) || S_ISDIR(mode) ? stored_size(t, f, request, arg) : -ENOTTY;
	case FIONREAD:
		if (S_ISREG(mode))
			return stored_size(t, f, request, arg);
		break;
	case FIOGETOWN:
	case FIOSETOWN:
	case SIOCGPGRP:
	case SIOCSPGRP:
		if (S_ISSOCK(mode))
			return socket_owner(t, f, request, arg);
		break;
	case TIOCGPTPEER:
		return open_peer(t, f, arg_uint(a, 2));
	case ABI_FICLONE:
	case ABI_FICLONERANGE:
		return clone_blocks(t, f, request, arg);
	default:
		break;
	}
	long result = file_ioctl(&t->caller, f, request, arg);
	/* Asking any file a terminal's questions is how programs find out what it is. */
	if (result == -ENOTTY && _IOC_TYPE(request) != 'T')
		report_unsupported(t, "ioctl", request);
	return result;
}

long sys_vhangup(struct task *t, const struct sysargs *a)
{
	if (!capable(t->caller.cred, CAP_SYS_TTY_CONFIG))
		return -EPERM;
	AUTO(tty) tty = t->process->tty ? tty_get(t->process->tty) : NULL;
	if (tty)
		tty_hang_up(tty);
	return 0;
}
