/* Puts a file's attributes in the form of statx(2). */
#include "fs/stat.h"

#include <sys/sysmacros.h>

#include "fs/path.h"

static struct statx_timestamp stamp_of(struct timespec time)
{
	return (struct statx_timestamp){ time.tv_sec, time.tv_nsec };
}

struct statx statx_from_stat(const struct stat *st, const struct path *path, bool unique)
{
	const struct inode *inode = path_inode(path);
	uint32_t chattr_bits = inode->fs->in_memory ? INODE_GUARDED | INODE_NO_DUMP : 0;
	return (struct statx){
		.stx_mask = STATX_BASIC_STATS | (inode->btime.tv_sec ? STATX_BTIME : 0) |
			    (unique ? ABI_STATX_MNT_ID_UNIQUE : STATX_MNT_ID),
		.stx_blksize = st->st_blksize,
		.stx_attributes =
			(inode->flags & chattr_bits) | (path_is_mount_root(path) ? STATX_ATTR_MOUNT_ROOT : 0),
		.stx_attributes_mask =
			chattr_bits | STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT | STATX_ATTR_DAX,
		.stx_nlink = st->st_nlink,
		.stx_uid = st->st_uid,
		.stx_gid = st->st_gid,
		.stx_mode = st->st_mode,
		.stx_ino = st->st_ino,
		.stx_size = st->st_size,
		.stx_blocks = st->st_blocks,
		.stx_atime = stamp_of(st->st_atim),
		.stx_btime = stamp_of(inode->btime),
		.stx_ctime = stamp_of(st->st_ctim),
		.stx_mtime = stamp_of(st->st_mtim),
		.stx_rdev_major = major(st->st_rdev),
		.stx_rdev_minor = minor(st->st_rdev),
		.stx_dev_major = major(st->st_dev),
		.stx_dev_minor = minor(st->st_dev),
		.stx_mnt_id = unique ? mount_unique_id(path->mount) : (uint64_t)path->mount->id,
	};
}
