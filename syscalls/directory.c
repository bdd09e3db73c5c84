/* The syscalls on directory entries: getdents, mkdir, unlink, link, rename and the like. */
#include <dirent.h>
#include <stdio.h>

#include "fs/attr.h"
#include "fs/dir.h"
#include "fs/entry.h"
#include "syscalls/pathname.h"

enum { DIRENTS_BYTES_MAX = 256 << 10 }; /* from one call */

/* The common start of linux_dirent64 and linux_dirent. The first goes on with the type and the name; the
 * second with the name and, in its last byte, the type. */
struct __attribute__((packed)) abi_dirent_head {
	uint64_t ino;
	int64_t next;
	uint16_t size;
};

static bool append_dirent(struct buffer *out, size_t limit, const struct dir_entry *entry, off_t next,
			  bool old)
{
	size_t name_size = strlen(entry->name) + 1;
	const struct abi_dirent_head head = { entry->ino, next,
					      align_up(sizeof head + name_size + 1, sizeof head.ino) };
	char *record = head.size <= limit - out->size ? buffer_extend(out, head.size) : NULL;
	if (!record)
		return false;
	memcpy(record, &head, sizeof head);
	memcpy(record + sizeof head + !old, entry->name, name_size);
	record[old ? head.size - 1U : sizeof head] = IFTODT(entry->mode);
	return true;
}

static long read_entries(struct task *t, const struct sysargs *a, bool old)
{
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	WITH_MUTEX(&f->pos_lock);
	int err = dir_begin_read(&t->caller, f);
	if (err)
		return err;
	size_t limit = MIN(arg_uint(a, 2), DIRENTS_BYTES_MAX);
	AUTO_BUFFER records = { 0 };
	struct dir_entry entry;
	off_t pos = f->pos;
	for (; dir_entry_at(f, pos, &entry); pos++)
		if (!append_dirent(&records, limit, &entry, pos + 1, old)) {
			err = records.failed ? -ENOMEM : -EINVAL;
			break;
		}
	if (!records.size)
		return err;
	if (copy_out(t, arg_addr(a, 1), records.data, records.size))
		return -EFAULT;
	f->pos = pos;
	return records.size;
}

long sys_getdents(struct task *t, const struct sysargs *a)
{
	return read_entries(t, a, true);
}

long sys_getdents64(struct task *t, const struct sysargs *a)
{
	return read_entries(t, a, false);
}

static long mkdir_at(struct task *t, int dirfd, gaddr_t text, mode_t mode)
{
	GUEST_PATHNAME(p);
	return pathname_copy_in(t, &p, dirfd, text, 0) ?: vfs_mkdir(&t->caller, &p.name, mode);
}

long sys_mkdir(struct task *t, const struct sysargs *a)
{
	return mkdir_at(t, AT_FDCWD, arg_addr(a, 0), arg_uint(a, 1));
}

long sys_mkdirat(struct task *t, const struct sysargs *a)
{
	return mkdir_at(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2));
}

static long mknod_at(struct task *t, int dirfd, gaddr_t text, uint16_t mode, uint32_t rdev)
{
	if (!(mode & S_IFMT))
		mode |= S_IFREG;
	if (!S_ISREG(mode) && !S_ISCHR(mode) && !S_ISBLK(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
		return S_ISDIR(mode) ? -EPERM : -EINVAL;
	GUEST_PATHNAME(p);
	return pathname_copy_in(t, &p, dirfd, text, 0) ?: vfs_mknod(&t->caller, &p.name, mode, rdev, NULL);
}

long sys_mknod(struct task *t, const struct sysargs *a)
{
	return mknod_at(t, AT_FDCWD, arg_addr(a, 0), arg_uint(a, 1), arg_uint(a, 2));
}

long sys_mknodat(struct task *t, const struct sysargs *a)
{
	return mknod_at(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2), arg_uint(a, 3));
}

static long unlink_at(struct task *t, int dirfd, gaddr_t text, uint32_t flags)
{
	if (report_unknown_flags(t, flags, AT_REMOVEDIR))
		return -EINVAL;
	GUEST_PATHNAME(p);
	return pathname_copy_in(t, &p, dirfd, text, 0)
		       ?: (flags ? vfs_rmdir : vfs_unlink)(&t->caller, &p.name);
}

long sys_rmdir(struct task *t, const struct sysargs *a)
{
	return unlink_at(t, AT_FDCWD, arg_addr(a, 0), AT_REMOVEDIR);
}

long sys_unlink(struct task *t, const struct sysargs *a)
{
	return unlink_at(t, AT_FDCWD, arg_addr(a, 0), 0);
}

long sys_unlinkat(struct task *t, const struct sysargs *a)
{
	return unlink_at(t, arg_int(a, 0), arg_addr(a, 1), arg_uint(a, 2));
}

static long link_at(struct task *t, int old_dirfd, gaddr_t old_text, int dirfd, gaddr_t text, uint32_t flags)
{
	if (report_unknown_flags(t, flags, AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	GUEST_PATHNAME(old);
	GUEST_PATHNAME(new);
	flags |= flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW;
	int err = pathname_copy_in(t, &old, old_dirfd, old_text, flags)
			  ?: pathname_copy_in(t, &new, dirfd, text, 0);
	if (err)
		return err;
	/* Holding a descriptor that another opened does not give the right to link its file. */
	const struct file *f = flags & AT_EMPTY_PATH ? old.name.dir : NULL;
	if (f && f->opener != t->caller.cred &&
	    !capable_in(t->caller.cred, f->opener->ns, CAP_DAC_READ_SEARCH))
		return -ENOENT;
	return vfs_link(&t->caller, &old.name, &new.name);
}

long sys_link(struct task *t, const struct sysargs *a)
{
	return link_at(t, AT_FDCWD, arg_addr(a, 0), AT_FDCWD, arg_addr(a, 1), 0);
}

long sys_linkat(struct task *t, const struct sysargs *a)
{
	return link_at(t, arg_int(a, 0), arg_addr(a, 1), arg_int(a, 2), arg_addr(a, 3), arg_uint(a, 4));
}

static long symlink_at(struct task *t, gaddr_t target_text, int dirfd, gaddr_t text)
{
	GUEST_PATHNAME(target);
	GUEST_PATHNAME(p);
	int err = pathname_copy_in(t, &target, AT_FDCWD, target_text, 0)
			  ?: pathname_copy_in(t, &p, dirfd, text, 0);
	return err ?: vfs_symlink(&t->caller, &p.name, target.text);
}

long sys_symlink(struct task *t, const struct sysargs *a)
{
	return symlink_at(t, arg_addr(a, 0), AT_FDCWD, arg_addr(a, 1));
}

long sys_symlinkat(struct task *t, const struct sysargs *a)
{
	return symlink_at(t, arg_addr(a, 0), arg_int(a, 1), arg_addr(a, 2));
}

static long readlink_at(struct task *t, int dirfd, gaddr_t text, gaddr_t buf, int size)
{
	if (size <= 0)
		return -EINVAL;
	GUEST_PATHNAME(p);
	AUTO_PATH link = { 0 };
	AUTO_BUFFER target = { 0 };
	int err = pathname_copy_in(t, &p, dirfd, text, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_SEEKING_LINK);
	err = err ?: vfs_lookup(&t->caller, &p.name, &link) ?: path_readlink(&t->caller, &link, &target);
	if (err)
		return err == -EINVAL && !p.text[0] ? -ENOENT : err;
	if (target.size >= PATH_MAX) /* of a magic link */
		return -ENAMETOOLONG;
	size_t length = MIN(target.size, (size_t)size);
	return copy_out(t, buf, target.data, length) ?: (long)length;
}

long sys_readlink(struct task *t, const struct sysargs *a)
{
	return readlink_at(t, AT_FDCWD, arg_addr(a, 0), arg_addr(a, 1), arg_int(a, 2));
}

long sys_readlinkat(struct task *t, const struct sysargs *a)
{
	return readlink_at(t, arg_int(a, 0), arg_addr(a, 1), arg_addr(a, 2), arg_int(a, 3));
}

static long rename_at(struct task *t, int old_dirfd, gaddr_t old_text, int dirfd, gaddr_t text,
		      uint32_t flags)
{
	if (report_unknown_flags(t, flags, RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT) ||
	    (flags & RENAME_EXCHANGE && flags != RENAME_EXCHANGE))
		return -EINVAL;
	GUEST_PATHNAME(old);
	GUEST_PATHNAME(new);
	int err = pathname_copy_in(t, &old, old_dirfd, old_text, 0)
			  ?: pathname_copy_in(t, &new, dirfd, text, 0);
	return err ?: vfs_rename(&t->caller, &old.name, &new.name, flags);
}

long sys_rename(struct task *t, const struct sysargs *a)
{
	return rename_at(t, AT_FDCWD, arg_addr(a, 0), AT_FDCWD, arg_addr(a, 1), 0);
}

long sys_renameat(struct task *t, const struct sysargs *a)
{
	return rename_at(t, arg_int(a, 0), arg_addr(a, 1), arg_int(a, 2), arg_addr(a, 3), 0);
}

long sys_renameat2(struct task *t, const struct sysargs *a)
{
	return rename_at(t, arg_int(a, 0), arg_addr(a, 1), arg_int(a, 2), arg_addr(a, 3), arg_uint(a, 4));
}
