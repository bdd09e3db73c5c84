/* Reads and changes the attributes of files, for stat, chmod, chown, truncate and their kin. */
#include "fs/attr.h"

#include <linux/falloc.h>
#include <sys/statvfs.h>

#include "fs/acl.h"
#include "fs/cacheable.h"
#include "fs/file_caps.h"
#include "fs/landlock.h"
#include "fs/lease.h"
#include "fs/negative_cache.h"
#include "fs/notify.h"
#include "fs/path.h"
#include "fs/provisional.h"
#include "fs/regular.h"
#include "fs/tmp/spill.h"

enum { SECONDS_PER_DAY = 24 * 60 * 60, ABI_ST_VALID = 0x20, ABI_ST_NOSYMFOLLOW = 0x2000 };

static int apply(struct caller *c, struct dentry *d, const struct attr_change *change, uint32_t event)
{
	if (dentry_is_provisional(d)) {
		AUTO(dentry) real = NULL;
		return provisional_commit(c, &real) ?: apply(c, real, change, event);
	}
	struct inode *inode = d->inode;
	int err = 0;
	bool touches = change->mask == ATTR_TIMES && change->times[0].tv_nsec == UTIME_NOW &&
		       change->times[1].tv_nsec == UTIME_NOW;
	if (inode->flags & (touches ? INODE_IMMUTABLE : INODE_GUARDED))
		return -EPERM;
	if (inode->ops->setattr)
		err = inode->ops->setattr(c, d, change);
	else
		inode_apply(inode, change);
	if (!err && change->mask & ATTR_MODE)
		err = acl_chmod(c, d);
	if (!err && change->mask & ATTR_SIZE)
		file_caps_drop_for_write(inode);
	if (S_ISDIR(inode->mode) && change->mask != ATTR_TIMES)
		negative_cache_note_access(d);
	inode_note_change(inode);
	if (!err && event)
		notify_dentry(d, event);
	return err;
}

int path_chmod(struct caller *c, const struct path *path, mode_t mode)
{
	struct inode *inode = path_inode(path);
	if (path_check_writable(path))
		return -EROFS;
	if (S_ISLNK(inode->mode) || !(inode->mode & S_IFMT))
		return -EOPNOTSUPP;
	if (!inode_owned_by(inode, c->cred))
		return -EPERM;
	if (inode->seals & ABI_F_SEAL_EXEC && (inode->mode ^ mode) & 0111)
		return -EPERM;
	if (!inode_keeps_setgid(inode, c->cred, inode->gid))
		mode &= ~S_ISGID;
	return apply(c, path->dentry, &(struct attr_change){ ATTR_MODE, .mode = mode & ALLPERMS }, IN_ATTRIB);
}

/* Adds to `change` the loss of the set-id bits. Without group execution, S_ISGID gives no privilege. */
static void clear_setid(const struct cred *cred, const struct inode *inode, struct attr_change *change)
{
	mode_t lost = S_ISUID;
	if (inode->mode & S_IXGRP || !inode_keeps_setgid(inode, cred, inode->gid))
		lost |= S_ISGID;
	if (inode->mode & lost) {
		change->mask |= ATTR_MODE;
		change->mode = inode->mode & ALLPERMS & ~lost;
	}
}

int path_chown(struct caller *c, const struct path *path, uid_t uid, gid_t gid)
{
	const struct cred *cred = c->cred;
	struct inode *inode = path_inode(path);
	if (path_check_writable(path))
		return -EROFS;
	struct attr_change change = { (uid != ID_NONE ? ATTR_UID : 0) | (gid != ID_NONE ? ATTR_GID : 0),
				      .uid = uid, .gid = gid };
	if (change.mask && !capable_over(cred, CAP_CHOWN, inode->uid, inode->gid)) {
		if (cred->uid.fs != inode->uid || (uid != ID_NONE && uid != inode->uid))
			return -EPERM;
		if (gid != ID_NONE && gid != inode->gid && !cred_in_group(cred, gid))
			return -EPERM;
	}
	if (!S_ISDIR(inode->mode))
		clear_setid(cred, inode, &change);
	if (change.mask & ATTR_MODE && !inode_owned_by(inode, cred))
		return -EPERM;
	int err = apply(c, path->dentry, &change, change.mask ? IN_ATTRIB : 0);
	if (!err && !S_ISDIR(inode->mode))
		file_caps_drop(c, path->dentry);
	return err;
}

int path_set_times(struct caller *c, const struct path *path, const struct timespec times[2])
{
	struct inode *inode = path_inode(path);
	struct attr_change change = { ATTR_TIMES, .times = { { 0, UTIME_NOW }, { 0, UTIME_NOW } } };
	if (times)
		memcpy(change.times, times, sizeof change.times);
	long access = change.times[0].tv_nsec, modification = change.times[1].tv_nsec;
	int err = path_check_writable(path);
	if (!err && !inode_owned_by(inode, c->cred))
		err = access == UTIME_NOW && modification == UTIME_NOW ? inode_permission(c, inode, MAY_WRITE)
								       : -EPERM;
	uint32_t event = modification == UTIME_OMIT ? IN_ACCESS
			 : access == UTIME_OMIT	    ? IN_MODIFY
						    : IN_ATTRIB;
	return err ?: apply(c, path->dentry, &change, event);
}

static struct attr_change change_for_write(const struct cred *cred, const struct inode *inode)
{
	struct attr_change change = { 0 };
	if (inode->mode & (S_ISUID | S_ISGID) && !capable(cred, CAP_FSETID))
		clear_setid(cred, inode, &change);
	return change;
}

int file_drop_privileges(struct caller *c, struct file *f)
{
	file_caps_drop_for_write(f->inode);
	struct attr_change change = change_for_write(c->cred, f->inode);
	if (!change.mask)
		return 0;
	AUTO_PATH path = { 0 };
	return file_to_path(f, &path) ?: apply(c, path.dentry, &change, IN_ATTRIB);
}

static int resize(struct caller *c, struct dentry *d, off_t size)
{
	struct inode *inode = d->inode;
	if (!inode->ops->setattr) /* a file of /proc, which has no size to change */
		return 0;
	if (regular_seals_forbid_size(inode, size))
		return -EPERM;
	struct attr_change change = change_for_write(c->cred, inode);
	change.mask |= ATTR_SIZE;
	change.size = size;
	return regular_check_growth(c, inode, size) ?: apply(c, d, &change, IN_MODIFY);
}

int path_truncate(struct caller *c, const struct path *path, off_t size)
{
	struct inode *inode = path_inode(path);
	if (!S_ISREG(inode->mode))
		return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;
	int err = path_check_writable(path) ?: inode_permission(c, inode, MAY_WRITE);
	err = err ?: landlock_check(c, path, RIGHT_TRUNCATE);
	if (err || inode->writers < 0)
		return err ?: -ETXTBSY;
	inode->writers++;
	err = lease_break(c, inode, true, false) ?: resize(c, path->dentry, size);
	inode->writers--;
	spill_note_closed(inode);
	spill_if_short(c->vfs);
	return err;
}

int file_truncate(struct caller *c, struct file *f, off_t size)
{
	/* Only O_TRUNC gets here with a file that is not writable, and it goes by the path. */
	if (!S_ISREG(f->inode->mode) || !f->writable)
		return -EINVAL;
	if (f->landlock_denied & RIGHT_TRUNCATE)
		return -EACCES;
	AUTO_PATH path = { 0 };
	return file_to_path(f, &path) ?: resize(c, path.dentry, size);
}

static bool allocate_mode_valid(int mode)
{
	switch (mode & ~FALLOC_FL_KEEP_SIZE) {
	case 0:
	case FALLOC_FL_UNSHARE_RANGE:
	case FALLOC_FL_ZERO_RANGE:
		return true;
	case FALLOC_FL_PUNCH_HOLE:
		return mode & FALLOC_FL_KEEP_SIZE;
	case FALLOC_FL_COLLAPSE_RANGE:
	case FALLOC_FL_INSERT_RANGE:
		return !(mode & FALLOC_FL_KEEP_SIZE);
	default:
		return false;
	}
}

int file_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	struct inode *inode = f->inode;
	if (offset < 0 || size <= 0)
		return -EINVAL;
	if (!allocate_mode_valid(mode))
		return -EOPNOTSUPP;
	if (!f->writable)
		return -EBADF;
	if (inode->flags & (mode & ~FALLOC_FL_KEEP_SIZE ? INODE_GUARDED : INODE_IMMUTABLE))
		return -EPERM;
	if (!S_ISREG(inode->mode))
		return S_ISFIFO(inode->mode) ? -ESPIPE : S_ISDIR(inode->mode) ? -EISDIR : -ENODEV;
	if (size > INT64_MAX - offset)
		return -EFBIG;
	if (!inode->ops->allocate)
		return -EOPNOTSUPP;
	int err = mode & FALLOC_FL_KEEP_SIZE ? 0 : regular_check_growth(c, inode, offset + size);
	err = err ?: file_drop_privileges(c, f) ?: inode->ops->allocate(c, f, mode, offset, size);
	if (!err)
		file_notify(f, IN_MODIFY);
	return err;
}

int path_access(struct caller *c, const struct path *path, int may)
{
	struct inode *inode = path_inode(path);
	if (may & MAY_EXEC && S_ISREG(inode->mode) && path->mount->flags & MS_NOEXEC)
		return -EACCES;
	bool writes =
		may & MAY_WRITE && (S_ISREG(inode->mode) || S_ISDIR(inode->mode) || S_ISLNK(inode->mode));
	if (writes && inode->fs->read_only && !path->dentry->scratch)
		return -EROFS;
	return inode_permission(c, inode, may) ?: writes ? path_check_writable(path) : 0;
}

int path_readlink(struct caller *c, const struct path *path, struct buffer *out)
{
	struct inode *inode = path_inode(path);
	if (!S_ISLNK(inode->mode) || !inode->ops->readlink)
		return -EINVAL;
	path_mark_accessed(path);
	return inode->ops->readlink(c, inode, out) ?: out->failed ? -ENOMEM : 0;
}

void path_statfs(const struct path *path, struct statfs *out)
{
	struct filesystem *fs = path->mount->fs;
	*out = (struct statfs){ .f_type = fs->type->magic,
				.f_bsize = PAGE_BYTES,
				.f_frsize = PAGE_BYTES,
				.f_namelen = NAME_MAX };
	if (fs->type->statfs)
		fs->type->statfs(fs, out);
	out->f_fsid = (fsid_t){ { fs->dev } };
	/* But for two, the ST_ flags have the values of the MS_ ones. */
	uint32_t flags = path->mount->flags;
	out->f_flags = ABI_ST_VALID | (flags & ~(MS_RELATIME | MS_NOSYMFOLLOW)) |
		       (fs->read_only ? ST_RDONLY : 0) | (flags & MS_RELATIME ? ST_RELATIME : 0) |
		       (flags & MS_NOSYMFOLLOW ? ABI_ST_NOSYMFOLLOW : 0);
}

static bool later(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

bool path_access_changes_time(const struct path *path)
{
	const struct inode *inode = path_inode(path);
	uint32_t flags = path->mount->flags;
	if (flags & MS_NOATIME || inode->flags & INODE_NO_ATIME ||
	    (flags & MS_NODIRATIME && S_ISDIR(inode->mode)) || path_check_writable(path))
		return false;
	struct timespec now = inode_now();
	if (!later(now, inode->atime) && !later(inode->atime, now))
		return false;
	return !(flags & MS_RELATIME) || !later(inode->atime, inode->mtime) ||
	       !later(inode->atime, inode->ctime) || now.tv_sec - inode->atime.tv_sec >= SECONDS_PER_DAY;
}

void path_mark_accessed(const struct path *path)
{
	if (!path_access_changes_time(path))
		return;
	path_inode(path)->atime = inode_now();
	inode_end_answers(path_inode(path));
}
