/* The syscalls that get, set, list and remove the extended attributes of files. */
#include "fs/xattr.h"

#include <sys/xattr.h>

#include "common/heap.h"
#include "syscalls/pathname.h"

/* The file that a call is about: a descriptor, or a name. */
struct target {
	int fd;
	gaddr_t text;
	uint32_t flags;
	bool by_fd;
};

struct abi_xattr_args {
	gaddr_t value;
	uint32_t size, flags;
};

static struct target by_name(const struct sysargs *a, uint32_t flags)
{
	return (struct target){ AT_FDCWD, arg_addr(a, 0), flags };
}

static struct target by_fd(const struct sysargs *a)
{
	return (struct target){ arg_int(a, 0), .by_fd = true };
}

static struct target by_name_at(const struct sysargs *a)
{
	return (struct target){ arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2) };
}

static int find(struct task *t, struct target target, struct path *out)
{
	if (report_unknown_flags(t, target.flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	return target.by_fd ? path_from_fd(t, target.fd, out)
			    : path_from_guest_or_null(t, target.fd, target.text, target.flags, out);
}

static int copy_name_in(struct task *t, char name[XATTR_NAME_MAX + 1], gaddr_t from)
{
	ssize_t length = copy_string_in(t, name, from, XATTR_NAME_MAX + 1);
	return length > 0 ? 0 : length == -EFAULT ? -EFAULT : -ERANGE;
}

/* A size of 0 asks how much there is. */
static long copy_result_out(struct task *t, const struct buffer *result, gaddr_t to, size_t size)
{
	if (size && result->size > MIN(size, XATTR_SIZE_MAX))
		return size >= XATTR_SIZE_MAX ? -E2BIG : -ERANGE;
	return (size && result->size ? copy_out(t, to, result->data, result->size) : 0) ?: (long)result->size;
}

static long set(struct task *t, struct target target, gaddr_t name_addr, gaddr_t from, size_t size,
		uint32_t flags)
{
	if (report_unknown_flags(t, flags, XATTR_CREATE | XATTR_REPLACE))
		return -EINVAL;
	char name[XATTR_NAME_MAX + 1];
	int err = copy_name_in(t, name, name_addr);
	if (err || size > XATTR_SIZE_MAX)
		return err ?: -E2BIG;
	AUTO_FREE void *value = kalloc_raw(size);
	AUTO_PATH found = { 0 };
	err = value ? copy_in(t, value, from, size) ?: find(t, target, &found) : -ENOMEM;
	return err ?: path_set_xattr(&t->caller, &found, name, reader_over(value, size), flags);
}

long sys_setxattr(struct task *t, const struct sysargs *a)
{
	return set(t, by_name(a, 0), arg_addr(a, 1), arg_addr(a, 2), arg_ulong(a, 3), arg_uint(a, 4));
}

long sys_lsetxattr(struct task *t, const struct sysargs *a)
{
	return set(t, by_name(a, AT_SYMLINK_NOFOLLOW), arg_addr(a, 1), arg_addr(a, 2), arg_ulong(a, 3),
		   arg_uint(a, 4));
}

long sys_fsetxattr(struct task *t, const struct sysargs *a)
{
	return set(t, by_fd(a), arg_addr(a, 1), arg_addr(a, 2), arg_ulong(a, 3), arg_uint(a, 4));
}

long sys_setxattrat(struct task *t, const struct sysargs *a)
{
	struct abi_xattr_args args;
	int err = copy_struct_in(t, &args, sizeof args, sizeof args, arg_addr(a, 4), arg_ulong(a, 5));
	return err ?: set(t, by_name_at(a), arg_addr(a, 3), args.value, args.size, args.flags);
}

static long get(struct task *t, struct target target, gaddr_t name_addr, gaddr_t to, size_t size)
{
	char name[XATTR_NAME_MAX + 1];
	AUTO_PATH found = { 0 };
	AUTO_BUFFER value = { 0 };
	int err = copy_name_in(t, name, name_addr) ?: find(t, target, &found);
	return err ?: path_get_xattr(&t->caller, &found, name, &value) ?: copy_result_out(t, &value, to, size);
}

long sys_getxattr(struct task *t, const struct sysargs *a)
{
	return get(t, by_name(a, 0), arg_addr(a, 1), arg_addr(a, 2), arg_ulong(a, 3));
}

long sys_lgetxattr(struct task *t, const struct sysargs *a)
{
	return get(t, by_name(a, AT_SYMLINK_NOFOLLOW), arg_addr(a, 1), arg_addr(a, 2), arg_ulong(a, 3));
}

long sys_fgetxattr(struct task *t, const struct sysargs *a)
{
	return get(t, by_fd(a), arg_addr(a, 1), arg_addr(a, 2), arg_ulong(a, 3));
}

long sys_getxattrat(struct task *t, const struct sysargs *a)
{
	struct abi_xattr_args args;
	int err = copy_struct_in(t, &args, sizeof args, sizeof args, arg_addr(a, 4), arg_ulong(a, 5));
	return err ?: args.flags ? -EINVAL : get(t, by_name_at(a), arg_addr(a, 3), args.value, args.size);
}

static long list(struct task *t, struct target target, gaddr_t to, size_t size)
{
	AUTO_PATH found = { 0 };
	AUTO_BUFFER names = { 0 };
	int err = find(t, target, &found) ?: path_list_xattrs(&t->caller, &found, &names);
	return err ?: copy_result_out(t, &names, to, size);
}

long sys_listxattr(struct task *t, const struct sysargs *a)
{
	return list(t, by_name(a, 0), arg_addr(a, 1), arg_ulong(a, 2));
}

long sys_llistxattr(struct task *t, const struct sysargs *a)
{
	return list(t, by_name(a, AT_SYMLINK_NOFOLLOW), arg_addr(a, 1), arg_ulong(a, 2));
}

long sys_flistxattr(struct task *t, const struct sysargs *a)
{
	return list(t, by_fd(a), arg_addr(a, 1), arg_ulong(a, 2));
}

long sys_listxattrat(struct task *t, const struct sysargs *a)
{
	return list(t, by_name_at(a), arg_addr(a, 3), arg_ulong(a, 4));
}

static long erase(struct task *t, struct target target, gaddr_t name_addr)
{
	char name[XATTR_NAME_MAX + 1];
	AUTO_PATH found = { 0 };
	int err = copy_name_in(t, name, name_addr) ?: find(t, target, &found);
	return err ?: path_remove_xattr(&t->caller, &found, name);
}

long sys_removexattr(struct task *t, const struct sysargs *a)
{
	return erase(t, by_name(a, 0), arg_addr(a, 1));
}

long sys_lremovexattr(struct task *t, const struct sysargs *a)
{
	return erase(t, by_name(a, AT_SYMLINK_NOFOLLOW), arg_addr(a, 1));
}

long sys_fremovexattr(struct task *t, const struct sysargs *a)
{
	return erase(t, by_fd(a), arg_addr(a, 1));
}

long sys_removexattrat(struct task *t, const struct sysargs *a)
{
	return erase(t, by_name_at(a), arg_addr(a, 3));
}
