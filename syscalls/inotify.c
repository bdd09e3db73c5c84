/* The inotify syscalls, with which a guest watches files for changes. */
#include "fs/inotify.h"

#include "syscalls/pathname.h"

#define ABI_INOTIFY_BITS                                                                         \
	(IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW | \
	 IN_EXCL_UNLINK | IN_MASK_ADD | IN_MASK_CREATE | IN_ISDIR | IN_ONESHOT)

static long create(struct task *t, uint32_t flags)
{
	if (report_unknown_flags(t, flags, IN_CLOEXEC | IN_NONBLOCK))
		return -EINVAL;
	AUTO(file) f = inotify_new(&t->caller, flags & IN_NONBLOCK);
	return f ? fd_install(t, f, flags & IN_CLOEXEC) : -ENOMEM;
}

long sys_inotify_init(struct task *t, const struct sysargs *a)
{
	return create(t, 0);
}

long sys_inotify_init1(struct task *t, const struct sysargs *a)
{
	return create(t, arg_uint(a, 0));
}

long sys_inotify_add_watch(struct task *t, const struct sysargs *a)
{
	uint32_t mask = arg_uint(a, 2);
	if (!mask || report_unknown_flags(t, mask, ABI_INOTIFY_BITS))
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	if ((mask & IN_MASK_ADD && mask & IN_MASK_CREATE) || !file_is_inotify(f))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	int err = path_from_guest(t, AT_FDCWD, arg_addr(a, 1),
				  mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &found);
	if (err)
		return err;
	struct inode *inode = path_inode(&found);
	if (mask & IN_ONLYDIR && !S_ISDIR(inode->mode))
		return -ENOTDIR;
	return inode_permission(&t->caller, inode, MAY_READ) ?: inotify_watch_add(&t->caller, f, inode, mask);
}

long sys_inotify_rm_watch(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	return !f ? -EBADF : file_is_inotify(f) ? inotify_watch_remove(f, arg_int(a, 1)) : -EINVAL;
}
