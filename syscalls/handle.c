/* The syscalls on file handles, such as name_to_handle_at. A handle is an inode's number, which a tmp file
 * system never gives twice. */
#include "fs/dentry.h"
#include "fs/tmp/tmp.h"
#include "syscalls/pathname.h"

enum {
	ABI_AT_HANDLE_MNT_ID_UNIQUE = 0x1,
	ABI_AT_HANDLE_CONNECTABLE = 0x2,
	ABI_AT_HANDLE_FID = 0x200, /* it is only to be compared, never opened */
	ABI_FILEID_INO64 = 0x80,
	ABI_FILEID_INVALID = 0xff,
};

struct handle {
	uint32_t size;
	int32_t type;
	uint64_t ino;
};

enum { HANDLE_HEAD_BYTES = offsetof(struct handle, ino) };

static int copy_head_in(struct task *t, struct handle *handle, gaddr_t from)
{
	return copy_in(t, handle, from, HANDLE_HEAD_BYTES) ?: handle->size > MAX_HANDLE_SZ ? -EINVAL : 0;
}

long sys_name_to_handle_at(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 4);
	if (report_unknown_flags(t, flags,
				 AT_SYMLINK_FOLLOW | AT_EMPTY_PATH | ABI_AT_HANDLE_FID |
					 ABI_AT_HANDLE_MNT_ID_UNIQUE | ABI_AT_HANDLE_CONNECTABLE) ||
	    (flags & ABI_AT_HANDLE_CONNECTABLE && flags & (ABI_AT_HANDLE_FID | AT_EMPTY_PATH)))
		return -EINVAL;
	AUTO_PATH found = { 0 };
	uint32_t lookup = (flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
	int err = path_from_guest(t, arg_int(a, 0), arg_addr(a, 1), lookup, &found);
	if (!err && found.mount->fs->type != &tmp_fs_type && !(flags & ABI_AT_HANDLE_FID))
		return -EOPNOTSUPP;
	struct handle handle;
	err = err ?: copy_head_in(t, &handle, arg_addr(a, 2));
	if (err)
		return err;
	bool fits = handle.size >= sizeof handle.ino;
	handle = (struct handle){ sizeof handle.ino, fits ? ABI_FILEID_INO64 : ABI_FILEID_INVALID,
				  path_inode(&found)->ino };
	uint64_t unique = mount_unique_id(found.mount);
	err = flags & ABI_AT_HANDLE_MNT_ID_UNIQUE
		      ? copy_out(t, arg_addr(a, 3), &unique, sizeof unique)
		      : copy_out(t, arg_addr(a, 3), &found.mount->id, sizeof found.mount->id);
	return err ?: copy_out(t, arg_addr(a, 2), &handle, fits ? sizeof handle : HANDLE_HEAD_BYTES) ?: fits ? 0 : -EOVERFLOW;
}

long sys_open_by_handle_at(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 2) & ~(O_CREAT | O_EXCL | O_UNNAMED);
	struct handle handle;
	int err = copy_head_in(t, &handle, arg_addr(a, 1));
	if (err || !handle.size || handle.type < 0)
		return err ?: -EINVAL;
	AUTO_PATH anchor = { 0 };
	err = arg_int(a, 0) == AT_FDCWD ? (anchor = path_get(&t->fs->cwd), 0)
					: path_from_fd(t, arg_int(a, 0), &anchor);
	if (err || !capable(t->caller.cred, CAP_DAC_READ_SEARCH))
		return err ?: -EPERM;
	if (handle.size != sizeof handle.ino || anchor.mount->fs->type != &tmp_fs_type)
		return -ESTALE;
	if (copy_in(t, &handle, arg_addr(a, 1), sizeof handle))
		return -EFAULT;
	AUTO(dentry) d = dentry_search(anchor.mount->root, handle.ino);
	AUTO(file) f = NULL;
	err = d ? vfs_open_path(&t->caller, &(struct path){ anchor.mount, d }, flags, &f) : -ESTALE;
	return err ?: fd_install(t, f, flags & O_CLOEXEC);
}
