/* The syscalls that close and duplicate descriptors, and that make pipes. */
#include <linux/close_range.h>

#include "fs/pipe.h"
#include "net/socket.h"
#include "syscalls/syscalls.h"

/* After a freeze only the wait is made again, since the descriptor is gone by then. */
long sys_close(struct task *t, const struct sysargs *a)
{
	AUTO(socket) lingering = steal(t->freeze.lingering);
	int err = 0;
	if (!lingering) {
		lingering = socket_get_if_lingering(fd_table_peek(t->files, arg_int(a, 0)));
		err = fd_table_close(t->files, arg_int(a, 0));
	}
	if (!lingering)
		return err;
	socket_linger(&t->caller, lingering);
	if (!freeze_has_cut_short(t))
		return err;
	t->freeze.lingering = steal(lingering);
	return -ERESTARTNOINTR;
}

long sys_close_range(struct task *t, const struct sysargs *a)
{
	uint32_t first = arg_uint(a, 0), last = arg_uint(a, 1), flags = arg_uint(a, 2);
	if (report_unknown_flags(t, flags, CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC) || first > last)
		return -EINVAL;
	if (flags & CLOSE_RANGE_UNSHARE && fd_table_shared(t->files)) {
		struct fd_table *shared = t->files, *own = fd_table_copy(shared);
		if (!own)
			return -ENOMEM;
		t->files = own;
		fd_table_put(shared);
	}
	for (int fd = (int)MIN(first, FD_COUNT_MAX);
	     (fd = fd_table_next(t->files, fd)) >= 0 && (uint32_t)fd <= last; fd++) {
		if (flags & CLOSE_RANGE_CLOEXEC)
			fd_table_set_cloexec(t->files, fd, true);
		else
			fd_table_close(t->files, fd);
	}
	return 0;
}

long sys_dup(struct task *t, const struct sysargs *a)
{
	struct file *f = fd_table_peek(t->files, arg_int(a, 0));
	return f ? fd_install(t, f, false) : -EBADF;
}

static long duplicate_onto(struct task *t, int from, int to, bool cloexec)
{
	struct file *f = fd_table_peek(t->files, from);
	if (!f)
		return -EBADF;
	return from == to ? to : fd_table_install_at(&t->caller, t->files, to, f, cloexec);
}

long sys_dup2(struct task *t, const struct sysargs *a)
{
	return duplicate_onto(t, arg_int(a, 0), arg_int(a, 1), false);
}

long sys_dup3(struct task *t, const struct sysargs *a)
{
	int from = arg_int(a, 0), to = arg_int(a, 1), flags = arg_int(a, 2);
	if (report_unknown_flags(t, flags, O_CLOEXEC) || from == to)
		return -EINVAL;
	return duplicate_onto(t, from, to, flags & O_CLOEXEC);
}

static long install_pipe(struct task *t, gaddr_t addr, int flags)
{
	if (report_unknown_flags(t, flags, O_CLOEXEC | O_NONBLOCK | O_DIRECT))
		return flags & O_EXCL ? -ENOPKG : -EINVAL; /* as a Linux without notification pipes */
	AUTO(file) reader = NULL;
	AUTO(file) writer = NULL;
	int err = pipe_new(&t->caller, flags & ~O_CLOEXEC, &reader, &writer);
	return err ?: fd_table_install_pair(&t->caller, t->files, addr, reader, writer, flags & O_CLOEXEC);
}

long sys_pipe(struct task *t, const struct sysargs *a)
{
	return install_pipe(t, arg_addr(a, 0), 0);
}

long sys_pipe2(struct task *t, const struct sysargs *a)
{
	return install_pipe(t, arg_addr(a, 0), arg_int(a, 1));
}
