/* The flags that lsattr shows and chattr sets, in each of the forms that Linux has for them. */
#include <sys/ioctl.h>

#include "fs/attr.h"
#include "fs/cacheable.h"
#include "fs/path.h"

struct abi_fsxattr {
	uint32_t flags, extent_size, extent_count, project, cow_extent_size;
	uint8_t padding[8];
};

/* <linux/fs.h> clashes with libc's headers. */
#define ABI_FS_IOC_GETFLAGS _IOR('f', 1, long)
#define ABI_FS_IOC_SETFLAGS _IOW('f', 2, long)
#define ABI_FS_IOC_FSGETXATTR _IOR('X', 31, struct abi_fsxattr)
#define ABI_FS_IOC_FSSETXATTR _IOW('X', 32, struct abi_fsxattr)

#define XFLAGS_KNOWN 0x8001fffbU
#define XFLAGS_READ_ONLY 0x80000002U /* FS_XFLAG_HASATTR and FS_XFLAG_PREALLOC, which a change ignores */

static const struct {
	uint32_t flag, xflag;
} xflags[] = { { INODE_IMMUTABLE, 0x8 },
	       { INODE_APPEND_ONLY, 0x10 },
	       { INODE_NO_ATIME, 0x40 },
	       { INODE_NO_DUMP, 0x80 } };

static int set_flags(struct caller *c, const struct path *path, uint32_t flags)
{
	struct inode *inode = path_inode(path);
	if (path_check_writable(path))
		return -EROFS;
	if (!inode_owned_by(inode, c->cred) ||
	    ((flags ^ inode->flags) & INODE_GUARDED && !capable(c->cred, CAP_LINUX_IMMUTABLE)))
		return -EPERM;
	if (flags & ~(INODE_GUARDED | INODE_NO_DUMP | INODE_NO_ATIME))
		return -EOPNOTSUPP;
	dentry_claim(path->dentry);
	inode->flags = flags;
	inode_note_change(inode);
	inode->ctime = inode_now();
	return 0;
}

static bool has_flags(const struct inode *inode)
{
	return inode->fs->in_memory && (S_ISREG(inode->mode) || S_ISDIR(inode->mode));
}

int path_get_file_attr(const struct path *path, struct abi_file_attr *out)
{
	const struct inode *inode = path_inode(path);
	*out = (struct abi_file_attr){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(xflags); i++)
		if (inode->flags & xflags[i].flag)
			out->flags |= xflags[i].xflag;
	return has_flags(inode) ? 0 : -EOPNOTSUPP;
}

/* Any flag but the four, a project and a hint are for other file systems. */
int path_set_file_attr(struct caller *c, const struct path *path, const struct abi_file_attr *attr)
{
	uint64_t rest = attr->flags & ~(uint64_t)XFLAGS_READ_ONLY;
	uint32_t flags = 0;
	if (attr->flags & ~(uint64_t)XFLAGS_KNOWN)
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(xflags); i++) {
		if (rest & xflags[i].xflag)
			flags |= xflags[i].flag;
		rest &= ~(uint64_t)xflags[i].xflag;
	}
	if (!has_flags(path_inode(path)) || rest || attr->extent_size || attr->project ||
	    attr->cow_extent_size)
		return path_check_writable(path) ?: -EOPNOTSUPP;
	return set_flags(c, path, flags);
}

static int get_fsxattr(struct caller *c, const struct path *path, gaddr_t to)
{
	struct abi_file_attr attr;
	return path_get_file_attr(path, &attr)
		       ?: caller_copy_out(c, to, &(struct abi_fsxattr){ attr.flags },
					  sizeof(struct abi_fsxattr));
}

static int set_fsxattr(struct caller *c, const struct path *path, gaddr_t from)
{
	struct abi_fsxattr in;
	if (caller_copy_in(c, &in, from, sizeof in))
		return -EFAULT;
	const struct abi_file_attr attr = { in.flags & XFLAGS_KNOWN, in.extent_size, 0, in.project,
					    in.cow_extent_size };
	return path_set_file_attr(c, path, &attr);
}

long attr_flags_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	uint32_t flags = f->inode->flags;
	if (!f->inode->fs->in_memory)
		return -ENOTTY;
	switch (request) {
	case ABI_FS_IOC_GETFLAGS:
		return caller_copy_out(c, arg, &flags, sizeof flags);
	case ABI_FS_IOC_SETFLAGS:
		return caller_copy_in(c, &flags, arg, sizeof flags) ?: set_flags(c, &f->path, flags);
	case ABI_FS_IOC_FSGETXATTR:
		return get_fsxattr(c, &f->path, arg);
	case ABI_FS_IOC_FSSETXATTR:
		return set_fsxattr(c, &f->path, arg);
	default:
		return -ENOTTY;
	}
}
