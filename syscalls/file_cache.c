/* The syscalls that sync files or give advice about caching. The cache is the host's, so advice is only
 * checked. */
#include "fs/inode.h"
#include "fs/mount.h"
#include "syscalls/syscalls.h"

static long sync_fd(struct task *t, int fd, bool data_only)
{
	AUTO(file) f = fd_get(t, fd);
	return f ? file_sync(&t->caller, f, data_only) : -EBADF;
}

long sys_fsync(struct task *t, const struct sysargs *a)
{
	return sync_fd(t, arg_int(a, 0), false);
}

long sys_fdatasync(struct task *t, const struct sysargs *a)
{
	return sync_fd(t, arg_int(a, 0), true);
}

long sys_sync_file_range(struct task *t, const struct sysargs *a)
{
	off_t offset = arg_long(a, 1), size = arg_long(a, 2);
	uint32_t flags = arg_uint(a, 3);
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	if (report_unknown_flags(t, flags, SYNC_FILE_RANGE_WRITE_AND_WAIT) || offset < 0 || size < 0 ||
	    offset + size < 0)
		return -EINVAL;
	if (!file_has_blocks(f) && !S_ISDIR(f->inode->mode))
		return -ESPIPE;
	/* Only this pair of flags promises that anything has been written when the call returns. */
	bool waits = flags & SYNC_FILE_RANGE_WRITE && flags & SYNC_FILE_RANGE_WAIT_AFTER;
	return waits && f->ops->sync ? file_sync(&t->caller, f, true) : 0;
}

long sys_readahead(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f || !f->readable)
		return -EBADF;
	return file_has_blocks(f) && arg_long(a, 2) >= 0 ? 0 : -EINVAL;
}

long sys_fadvise64(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	if (S_ISFIFO(f->inode->mode))
		return -ESPIPE;
	return arg_long(a, 2) < 0 || arg_uint(a, 3) > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

long sys_sync(struct task *t, const struct sysargs *a)
{
	mount_ns_sync(t->ns.mount);
	return 0;
}

long sys_syncfs(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	return f ? filesystem_sync(f->inode->fs) : -EBADF;
}
