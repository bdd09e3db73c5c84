/* The stat and statfs families of syscalls, which describe files and file systems. */
#include "fs/stat.h"
#include "fs/attr.h"
#include "fs/path.h"
#include "syscalls/pathname.h"

enum {
	ABI_STAT_FLAGS = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_SYNC_TYPE,
};

struct abi_ustat {
	int32_t free_blocks, padding;
	uint64_t free_inodes;
	char names[16];
};

static long stat_out(struct task *t, struct inode *inode, gaddr_t to)
{
	struct stat st;
	inode_stat(&t->caller, inode, &st);
	return copy_out(t, to, &st, sizeof st);
}

static long stat_at(struct task *t, int dirfd, gaddr_t text, gaddr_t to, uint32_t flags)
{
	if (report_unknown_flags(t, flags, ABI_STAT_FLAGS))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	return path_from_guest_or_null(t, dirfd, text, flags | AT_REFRESHING, &found)
		       ?: stat_out(t, path_inode(&found), to);
}

long sys_stat(struct task *t, const struct sysargs *a)
{
	return stat_at(t, AT_FDCWD, arg_addr(a, 0), arg_addr(a, 1), 0);
}

long sys_lstat(struct task *t, const struct sysargs *a)
{
	return stat_at(t, AT_FDCWD, arg_addr(a, 0), arg_addr(a, 1), AT_SYMLINK_NOFOLLOW);
}

long sys_newfstatat(struct task *t, const struct sysargs *a)
{
	return stat_at(t, arg_int(a, 0), arg_addr(a, 1), arg_addr(a, 2), arg_uint(a, 3));
}

long sys_fstat(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_table_lookup_raw(t->files, arg_int(a, 0));
	if (!f)
		return -EBADF;
	inode_refresh(&t->caller, f->inode);
	return stat_out(t, f->inode, arg_addr(a, 1));
}

long sys_statx(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 2), mask = arg_uint(a, 3);
	if (mask & STATX__RESERVED || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE ||
	    report_unknown_flags(t, flags, ABI_STAT_FLAGS))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	int err = path_from_guest_or_null(t, arg_int(a, 0), arg_addr(a, 1), flags | AT_REFRESHING, &found);
	if (err)
		return err;
	struct stat st;
	inode_stat(&t->caller, path_inode(&found), &st);
	const struct statx out = statx_from_stat(&st, &found, mask & ABI_STATX_MNT_ID_UNIQUE);
	return copy_out(t, arg_addr(a, 4), &out, sizeof out);
}

static long statfs_out(struct task *t, const struct path *path, gaddr_t to)
{
	struct statfs st;
	path_statfs(path, &st);
	return copy_out(t, to, &st, sizeof st);
}

long sys_statfs(struct task *t, const struct sysargs *a)
{
	AUTO_PATH found = { 0 };
	return path_from_guest(t, AT_FDCWD, arg_addr(a, 0), 0, &found)
		       ?: statfs_out(t, &found, arg_addr(a, 1));
}

long sys_fstatfs(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = fd_table_lookup_raw(t->files, arg_int(a, 0));
	AUTO_PATH found = { 0 };
	return f ? file_to_path(f, &found) ?: statfs_out(t, &found, arg_addr(a, 1)) : -EBADF;
}

long sys_ustat(struct task *t, const struct sysargs *a)
{
	list_for_each(m, &t->ns.mount->mounts, struct mount, ns_link) {
		if (m->fs->dev != arg_uint(a, 0))
			continue;
		struct statfs st;
		path_statfs(&(struct path){ m, m->root }, &st);
		const struct abi_ustat out = { .free_blocks = st.f_bfree, .free_inodes = st.f_ffree };
		return copy_out(t, arg_addr(a, 1), &out, sizeof out);
	}
	return -EINVAL;
}
