/* Shows a host file's owner, mode, link text and bytes to the guest, for the host and overlay file
 * systems. */
#include "fs/host/read.h"

#include <sys/sysmacros.h>

#include "common/constants.h"
#include "common/heap.h"

static struct timespec timespec_of(struct statx_timestamp stamp)
{
	return (struct timespec){ stamp.tv_sec, stamp.tv_nsec };
}

/* In a root tree. An ordinary caller's jail knows no other owner, and calls them all nobody. */
static void show_kept_owner(struct host_node *node, const struct statx *st)
{
	const struct view_owner *owner = &node->grant->owner;
	const struct view_entry *entry = node->grant->entry;
	struct inode *inode = node->inode;
	bool by_root = !owner->host_uid;
	node->foreign = !by_root && st->stx_uid != owner->host_uid;
	inode->uid = !by_root && st->stx_uid == ID_OVERFLOW ? 0 : st->stx_uid;
	inode->gid = !by_root && st->stx_gid == ID_OVERFLOW ? 0 : st->stx_gid;
	if (st->stx_uid == owner->host_uid)
		inode->uid = entry->uid;
	if (st->stx_gid == owner->host_gid)
		inode->gid = entry->gid;
}

static void show_owner(struct host_node *node, const struct statx *st)
{
	const struct grant *grant = node->grant;
	struct inode *inode = node->inode;
	if (grant->owner.engine) {
		node->foreign = false;
		inode->uid = st->stx_uid;
		inode->gid = st->stx_gid;
	} else if (grant->entry->keeps_owners) {
		show_kept_owner(node, st);
	} else {
		/* The system belongs to root, even if root started the sandbox as someone else. */
		node->foreign = grant->immutable || st->stx_uid != grant->owner.host_uid;
		inode->uid = node->foreign ? 0 : grant->owner.guest_uid;
		inode->gid =
			grant->immutable || st->stx_gid != grant->owner.host_gid ? 0 : grant->owner.guest_gid;
	}
}

void host_node_show(struct host_node *node, const struct statx *st)
{
	struct inode *inode = node->inode;
	show_owner(node, st);
	host_xattrs_note(node, st);
	inode->ino = grant_ino(node->grant, node->id);
	inode->mode = node->untrusted && S_ISREG(node->type) ? st->stx_mode & ~S_ISVTX : st->stx_mode;
	inode->nlink = st->stx_nlink;
	inode->rdev = makedev(st->stx_rdev_major, st->stx_rdev_minor);
	inode->size = st->stx_size;
	inode->blocks = st->stx_blocks;
	inode->atime = timespec_of(st->stx_atime);
	inode->mtime = timespec_of(st->stx_mtime);
	inode->ctime = timespec_of(st->stx_ctime);
	inode->btime = timespec_of(st->stx_btime);
}

static bool host_allows_reading(struct host_node *node, int may)
{
	struct descriptor *d;
	struct statx st;
	if (S_ISREG(node->type) && !host_node_open(node, false, &d)) {
		host_node_close(node, d);
		return true;
	}
	if (!S_ISDIR(node->type))
		return false;
	int fd = may & MAY_READ ? host_node_open_dir(node) : host_node_dir_fd(node);
	if (fd >= 0 && may & MAY_READ)
		return !host_close(fd);
	return fd >= 0 && !host_statx(fd, ".", &st);
}

/* Whether every user of the host may read, run or search it. To run a file is to read it too. */
static bool is_public(mode_t mode, int may)
{
	int needed = may & (MAY_READ | MAY_EXEC);
	if (needed && !S_ISDIR(mode))
		needed |= MAY_READ;
	return !(needed & ~mode);
}

int host_node_permission(struct caller *c, struct host_node *node, int may)
{
	const struct grant *grant = node->grant;
	if (grant->immutable && !grant->owner.engine && !is_public(node->inode->mode, may))
		return -EACCES;
	int err = inode_check_mode(c->cred, node->inode, may);
	if (!err || !node->foreign || c->cred->uid.fs != grant->owner.guest_uid)
		return err;
	/* The group's bits bound an access control list too. A write will be judged by the host. */
	if (may & ~(node->inode->mode >> 3) || (may & MAY_WRITE && !grant->writable))
		return err;
	return host_allows_reading(node, may) ? 0 : err;
}

int host_node_readlink(struct host_node *node, struct buffer *out)
{
	if (node->target && (node->grant->immutable || cache_is_valid(node->target_validity))) {
		buffer_append(out, node->target, strlen(node->target));
		return 0;
	}
	char text[PATH_MAX];
	int dir = host_node_last_dir_fd(node);
	ssize_t length = dir < 0 ? dir : host_readlinkat(dir, node->name, text, sizeof text - 1);
	if (length < 0)
		return length == -EINVAL || length == -ESTALE ? -ENOENT : length;
	kfree(node->target);
	node->target = kstrndup(text, length);
	node->target_validity = cache_validity_begin();
	buffer_append(out, text, length);
	return 0;
}

ssize_t host_descriptor_read(const struct descriptor *d, void *to, size_t size, off_t pos)
{
	int fd = d->fd;
	return UNLOCKED(host_pread(fd, to, size, pos, 0));
}
