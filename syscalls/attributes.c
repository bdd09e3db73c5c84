/* The syscalls that change a file's mode, owner, times or size: chmod, chown, utimes, truncate. */
#include <utime.h>

#include "fs/attr.h"
#include "syscalls/pathname.h"

enum { ABI_LOOKUP_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH };

static long chmod_at(struct task *t, int dirfd, gaddr_t text, mode_t mode, uint32_t flags)
{
	if (report_unknown_flags(t, flags, ABI_LOOKUP_FLAGS))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	return path_from_guest(t, dirfd, text, flags, &found) ?: path_chmod(&t->caller, &found, mode);
}

long sys_chmod(struct task *t, const struct sysargs *a)
{
	return chmod_at(t, AT_FDCWD, arg_addr(a, 0), arg_uint(a, 1), 0);
}

long sys_fchmodat(struct task *t, const struct sysargs *a)
{
	return chmod_at(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2), 0);
}

long sys_fchmodat2(struct task *t, const struct sysargs *a)
{
	return chmod_at(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2), arg_uint(a, 3));
}

long sys_fchmod(struct task *t, const struct sysargs *a)
{
	AUTO_PATH found = { 0 };
	return path_from_fd(t, arg_int(a, 0), &found) ?: path_chmod(&t->caller, &found, arg_uint(a, 1));
}

static long change_owners(struct task *t, const struct path *path, uid_t guest_uid, gid_t guest_gid)
{
	uid_t uid = uid_from_guest(t->caller.cred, guest_uid);
	gid_t gid = gid_from_guest(t->caller.cred, guest_gid);
	if ((uid == ID_NONE && guest_uid != ID_NONE) || (gid == ID_NONE && guest_gid != ID_NONE))
		return -EINVAL;
	return path_chown(&t->caller, path, uid, gid);
}

static long chown_at(struct task *t, int dirfd, gaddr_t text, uid_t uid, gid_t gid, uint32_t flags)
{
	if (report_unknown_flags(t, flags, ABI_LOOKUP_FLAGS))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	return path_from_guest(t, dirfd, text, flags, &found) ?: change_owners(t, &found, uid, gid);
}

long sys_chown(struct task *t, const struct sysargs *a)
{
	return chown_at(t, AT_FDCWD, arg_addr(a, 0), arg_uint(a, 1), arg_uint(a, 2), 0);
}

long sys_lchown(struct task *t, const struct sysargs *a)
{
	return chown_at(t, AT_FDCWD, arg_addr(a, 0), arg_uint(a, 1), arg_uint(a, 2), AT_SYMLINK_NOFOLLOW);
}

long sys_fchownat(struct task *t, const struct sysargs *a)
{
	return chown_at(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2), arg_uint(a, 3), arg_uint(a, 4));
}

long sys_fchown(struct task *t, const struct sysargs *a)
{
	AUTO_PATH found = { 0 };
	return path_from_fd(t, arg_int(a, 0), &found)
		       ?: change_owners(t, &found, arg_uint(a, 1), arg_uint(a, 2));
}

static bool stamp_valid(struct timespec time)
{
	return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT || (uint64_t)time.tv_nsec < NS_PER_SEC;
}

/* With no text, it is the file `dirfd` itself. */
static long set_times_at(struct task *t, int dirfd, gaddr_t text, const struct timespec *times,
			 uint32_t flags)
{
	bool by_fd = !text.raw && dirfd != AT_FDCWD;
	if (report_unknown_flags(t, flags, ABI_LOOKUP_FLAGS) || (by_fd && flags))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	int err = by_fd ? path_from_fd(t, dirfd, &found) : path_from_guest(t, dirfd, text, flags, &found);
	if (!err && times && !(stamp_valid(times[0]) && stamp_valid(times[1])))
		return -EINVAL;
	return err ?: path_set_times(&t->caller, &found, times);
}

long sys_utimensat(struct task *t, const struct sysargs *a)
{
	gaddr_t from = arg_addr(a, 2);
	struct timespec times[2] = { 0 };
	if (from.raw && copy_in(t, times, from, sizeof times))
		return -EFAULT;
	if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0; /* Linux does not even look at the name */
	return set_times_at(t, arg_int(a, 0), arg_addr(a, 1), from.raw ? times : NULL, arg_uint(a, 3));
}

static long utimes_at(struct task *t, int dirfd, gaddr_t text, gaddr_t from)
{
	struct timeval given[2] = { 0 };
	struct timespec times[2];
	if (from.raw && copy_in(t, given, from, sizeof given))
		return -EFAULT;
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		if ((uint64_t)given[i].tv_usec >= NS_PER_SEC / NS_PER_US)
			return -EINVAL;
		times[i] = (struct timespec){ given[i].tv_sec, given[i].tv_usec * NS_PER_US };
	}
	return set_times_at(t, dirfd, text, from.raw ? times : NULL, 0);
}

long sys_utimes(struct task *t, const struct sysargs *a)
{
	return utimes_at(t, AT_FDCWD, arg_addr(a, 0), arg_addr(a, 1));
}

long sys_futimesat(struct task *t, const struct sysargs *a)
{
	return utimes_at(t, arg_int(a, 0), arg_addr(a, 1), arg_addr(a, 2));
}

long sys_utime(struct task *t, const struct sysargs *a)
{
	gaddr_t from = arg_addr(a, 1);
	struct utimbuf given = { 0 };
	if (from.raw && copy_in(t, &given, from, sizeof given))
		return -EFAULT;
	const struct timespec times[2] = { { given.actime }, { given.modtime } };
	return set_times_at(t, AT_FDCWD, arg_addr(a, 0), from.raw ? times : NULL, 0);
}

long sys_truncate(struct task *t, const struct sysargs *a)
{
	off_t size = arg_long(a, 1);
	if (size < 0)
		return -EINVAL;
	AUTO_PATH found = { 0 };
	return path_from_guest(t, AT_FDCWD, arg_addr(a, 0), 0, &found)
		       ?: path_truncate(&t->caller, &found, size);
}

long sys_ftruncate(struct task *t, const struct sysargs *a)
{
	off_t size = arg_long(a, 1);
	if (size < 0)
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	return f ? file_truncate(&t->caller, f, size) : -EBADF;
}

long sys_fallocate(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	return f ? file_allocate(&t->caller, f, arg_int(a, 1), arg_long(a, 2), arg_long(a, 3)) : -EBADF;
}

long sys_file_getattr(struct task *t, const struct sysargs *a)
{
	size_t size = arg_ulong(a, 3);
	union {
		char bytes[PAGE_BYTES];
		struct abi_file_attr attr;
	} out = { 0 };
	if (report_unknown_flags(t, arg_uint(a, 4), ABI_LOOKUP_FLAGS) || size < sizeof out.attr)
		return -EINVAL;
	if (size > sizeof out)
		return -E2BIG;
	AUTO_PATH found = { 0 };
	int err = path_from_guest_or_null(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 4), &found);
	return err ?: path_get_file_attr(&found, &out.attr) ?: copy_out(t, arg_addr(a, 2), &out, size);
}

long sys_file_setattr(struct task *t, const struct sysargs *a)
{
	struct abi_file_attr attr;
	if (report_unknown_flags(t, arg_uint(a, 4), ABI_LOOKUP_FLAGS))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	int err = copy_struct_in(t, &attr, sizeof attr, sizeof attr, arg_addr(a, 2), arg_ulong(a, 3));
	err = err ?: path_from_guest_or_null(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 4), &found);
	return err ?: path_set_file_attr(&t->caller, &found, &attr);
}
