/* Reference counts, permission checks and attributes that the inodes of every file system share. */
#include "fs/inode.h"

#include <sys/sysmacros.h>

#include "common/heap.h"
#include "fs/acl.h"
#include "fs/cacheable.h"
#include "fs/notify.h"
#include "fs/state.h"
#include "fs/tmp/metadata.h"
#include "fs/xattr.h"

struct filesystem *filesystem_alloc(struct vfs *vfs, const struct fs_type *type, struct user_ns *owner)
{
	struct filesystem *fs = kalloc(sizeof *fs);
	if (fs)
		*fs = (struct filesystem){ .refs = 1,
					   .type = type,
					   .vfs = vfs,
					   .dev = makedev(0, ++vfs->last_minor),
					   .owner = owner ? user_ns_get(owner) : NULL,
					   .bytes.limit = storage_tmp_limit(&vfs->storage),
					   .inodes.limit = UINT32_MAX };
	return fs;
}

struct filesystem *filesystem_new(struct caller *c, const struct fs_type *type)
{
	return filesystem_alloc(c->vfs, type, c->cred->ns);
}

int filesystem_set_root(struct filesystem *fs, struct inode *root)
{
	fs->root = dentry_new(fs, NULL, "", root);
	return fs->root ? 0 : -ENOMEM;
}

int filesystem_set_options(struct filesystem *fs, const char *options)
{
	char *copy = kstrdup(options);
	if (!copy)
		return -ENOMEM;
	kfree(fs->options);
	fs->options = copy;
	return 0;
}

struct filesystem *filesystem_get(struct filesystem *fs)
{
	fs->refs++;
	return fs;
}

static void filesystem_free_if_unused(struct filesystem *fs)
{
	if (fs->refs || fs->inode_count)
		return;
	if (fs->type->release)
		fs->type->release(fs);
	user_ns_put(fs->owner);
	kfree(fs->options);
	kfree(fs);
}

void filesystem_put(struct filesystem *fs)
{
	if (!fs)
		return;
	if (fs->refs == 1) {
		notify_unmounted(fs);
		if (fs->root)
			dentry_unlink(fs->root);
		dentry_put(steal(fs->root));
		while (!list_empty(&fs->kept))
			inode_forget(list_first(&fs->kept, struct inode, kept_link));
	}
	fs->refs--;
	filesystem_free_if_unused(fs);
}

struct inode *inode_new(struct filesystem *fs, const struct inode_ops *ops, mode_t mode)
{
	struct inode *inode = metadata_alloc(fs, sizeof *inode);
	if (!inode)
		return NULL;
	inode->refs = 1;
	inode->ops = ops;
	inode->fs = fs;
	inode->ino = fs->first_ino + unique_id();
	inode->mode = mode;
	inode->nlink = S_ISDIR(mode) ? 2 : 1;
	inode->atime = inode->mtime = inode->ctime = inode->btime = inode_now();
	fs->inode_count++;
	return inode;
}

struct inode *inode_get(struct inode *inode)
{
	inode->refs++;
	return inode;
}

void inode_put(struct inode *inode)
{
	if (!inode || --inode->refs)
		return;
	struct filesystem *fs = inode->fs;
	inode_end_answers(inode);
	if (inode->ops->release)
		inode->ops->release(inode);
	xattrs_free(&inode->xattrs);
	kfree(inode);
	fs->inode_count--;
	filesystem_free_if_unused(fs);
}

void inode_keep(struct inode *inode)
{
	if (inode->nlink && !list_linked(&inode->kept_link))
		list_append(&inode->fs->kept, &inode_get(inode)->kept_link);
}

void inode_forget(struct inode *inode)
{
	if (!list_linked(&inode->kept_link))
		return;
	list_remove(&inode->kept_link);
	inode_put(inode);
}

static bool capable_on(const struct cred *cred, int cap, const struct inode *inode)
{
	return capable_over(cred, cap, inode->uid, inode->gid);
}

static bool capability_allows(const struct cred *cred, const struct inode *inode, int may)
{
	bool dir = S_ISDIR(inode->mode);
	if ((dir ? !(may & MAY_WRITE) : may == MAY_READ) && capable_on(cred, CAP_DAC_READ_SEARCH, inode))
		return true;
	/* Not even root runs a file that nobody may. */
	return (dir || !(may & MAY_EXEC) || inode->mode & 0111) && capable_on(cred, CAP_DAC_OVERRIDE, inode);
}

int inode_check_mode(const struct cred *cred, struct inode *inode, int may)
{
	bool is_owner = cred->uid.fs == inode->uid;
	if ((is_owner && !(may & ~(inode->mode >> 6))) || capability_allows(cred, inode, may))
		return 0;
	if (is_owner)
		return -EACCES;
	/* The group's bits bound all that an access list gives, and reading one may take a host call. */
	mode_t group = inode->mode >> 3, others = inode->mode;
	if (may & ~group && may & ~others)
		return -EACCES;
	bool may_have_list = inode->ops->lower_xattr || !list_empty(&inode->xattrs);
	int err = may_have_list && inode->mode & S_IRWXG ? acl_permission(cred, inode, may) : -ENODATA;
	if (err != -ENODATA)
		return err;
	return may & ~(cred_in_group(cred, inode->gid) ? group : others) ? -EACCES : 0;
}

int inode_permission(struct caller *c, struct inode *inode, int may)
{
	if (may & MAY_WRITE && inode->flags & INODE_IMMUTABLE)
		return -EPERM;
	return inode->ops->permission ? inode->ops->permission(c, inode, may)
				      : inode_check_mode(c->cred, inode, may);
}

bool inode_owned_by(const struct inode *inode, const struct cred *cred)
{
	return cred->uid.fs == inode->uid || (cred->cap_effective & CAP_BIT(CAP_FOWNER) &&
					      id_map_to_inside(&cred->ns->uids, inode->uid) != ID_NONE);
}

bool inode_keeps_setgid(const struct inode *inode, const struct cred *cred, gid_t gid)
{
	return cred_in_group(cred, gid) || capable_on(cred, CAP_FSETID, inode);
}

void inode_refresh(struct caller *c, struct inode *inode)
{
	if (inode->ops->refresh)
		inode->ops->refresh(c, inode);
}

void inode_stat(struct caller *c, const struct inode *inode, struct stat *out)
{
	*out = (struct stat){ .st_dev = inode->fs->dev,
			      .st_ino = inode->ino,
			      .st_nlink = inode->nlink,
			      .st_mode = inode->mode,
			      .st_uid = uid_to_guest(c->cred, inode->uid),
			      .st_gid = gid_to_guest(c->cred, inode->gid),
			      .st_rdev = inode->rdev,
			      .st_size = inode->size,
			      .st_blksize = PAGE_BYTES,
			      .st_blocks = inode->blocks,
			      .st_atim = inode->atime,
			      .st_mtim = inode->mtime,
			      .st_ctim = inode->ctime };
}

/* The clock that the host stamps its own files with, so that make can compare the two kinds. */
struct timespec inode_now(void)
{
	return timespec_from_ns(clock_now(CLOCK_REALTIME_COARSE));
}

void inode_mark_modified(struct inode *inode)
{
	inode->mtime = inode->ctime = inode_now();
}

static void apply_time(struct timespec *stamp, struct timespec want, struct timespec now)
{
	if (want.tv_nsec != UTIME_OMIT)
		*stamp = want.tv_nsec == UTIME_NOW ? now : want;
}

void inode_apply(struct inode *inode, const struct attr_change *change)
{
	inode->ctime = inode_now();
	if (change->mask & ATTR_MODE)
		inode->mode = (inode->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->mask & ATTR_UID)
		inode->uid = change->uid;
	if (change->mask & ATTR_GID)
		inode->gid = change->gid;
	if (change->mask & ATTR_SIZE)
		inode->mtime = inode->ctime;
	if (change->mask & ATTR_TIMES) {
		apply_time(&inode->atime, change->times[0], inode->ctime);
		apply_time(&inode->mtime, change->times[1], inode->ctime);
	}
}

int inode_deny_write(struct inode *inode)
{
	if (inode->writers > 0)
		return -ETXTBSY;
	inode->writers--;
	return 0;
}

void inode_allow_write(struct inode *inode)
{
	inode->writers++;
}
