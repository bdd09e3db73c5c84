/* An overlay is a tmp file system that begins with the host's files in it.
 *
 * An inode that shows a host file follows it until it is claimed: from then on its times are its own, and its
 * dentry is pinned like any in a tmp file system, with the directories above it. Its bytes are copied only
 * when they are first written. It keeps its host node wherever it is moved, so a directory renames like a
 * file. follow.c deals with what the host does to it meanwhile. */
#include <linux/magic.h>

#include "common/heap.h"
#include "common/protocol/stamp.h"
#include "fs/attr.h"
#include "fs/host/watch.h"
#include "fs/overlay/inode.h"
#include "fs/regular.h"
#include "fs/snapshot/snapshot.h"
#include "fs/xattr.h"

void overlay_show(struct inode *inode, const struct statx *st)
{
	struct overlay_inode *o = overlay_of(inode);
	struct timespec mtime = { st->stx_mtime.tv_sec, st->stx_mtime.tv_nsec };
	if (!o->claimed) {
		host_node_show(o->lower, st);
	} else if (!o->copied) { /* the contents are still the host's */
		inode->size = st->stx_size;
		inode->blocks = st->stx_blocks;
		if (!o->own_mode)
			inode->mode = st->stx_mode;
		if (mtime.tv_sec != o->lower_mtime.tv_sec || mtime.tv_nsec != o->lower_mtime.tv_nsec)
			inode_mark_modified(inode);
	}
	host_xattrs_note(o->lower, st);
	o->lower_mtime = mtime;
	o->lower_nlink = st->stx_nlink;
	o->stamp = o->lower->filter.on ? stamp_of_filtered_file(*st) : stamp_of_file(st);
}

int overlay_inode_for(struct host_node *node, const struct statx *st, struct inode **out)
{
	struct filesystem *fs = node->grant->fs;
	if (node->inode) {
		*out = inode_get(node->inode);
	} else {
		AUTO_FREE struct overlay_inode *o = kalloc(sizeof *o);
		*out = node->inode = o ? inode_new(fs, &overlay_inode_ops, node->type) : NULL;
		if (!*out)
			return -ENOMEM;
		node->refs++;
		*o = (struct overlay_inode){ .bytes = tmp_bytes_empty(fs), .lower = node };
		o->place = (uintptr_t)node; /* for a root: a seed that the guest does not know */
		node->inode->data = steal(o);
	}
	overlay_show(*out, st);
	return 0;
}

static void stop_holding(struct overlay_inode *o)
{
	if (o->held)
		host_node_close(o->lower, steal(o->held));
}

static void overlay_release(struct inode *inode)
{
	struct overlay_inode *o = overlay_of(inode);
	tmp_bytes_free(&o->bytes);
	stop_holding(o);
	seen_free(&o->seen);
	o->lower->inode = NULL;
	host_node_put(o->lower);
	kfree(o);
}

/* Whether the host has moved here a directory that the guest has claimed at another path. */
static bool is_claimed_elsewhere(const struct host_node *node, uint64_t place)
{
	const struct overlay_inode *o = node->inode ? overlay_of(node->inode) : NULL;
	return o && S_ISDIR(node->type) && o->claimed && o->place != place;
}

static int overlay_lookup(struct caller *c, struct inode *dir, const char *name, struct inode **out)
{
	struct overlay_inode *o = overlay_of(dir);
	AUTO(host_node) node = NULL;
	struct statx st;
	int err = o->orphaned ? -ENOENT : host_node_lookup(o->lower, name, &node, &st);
	if (!err && is_claimed_elsewhere(node, place_below(o->place, name))) {
		host_node_removed(node); /* so that this path gets a node and an inode of its own */
		host_node_put(steal(node));
		err = host_node_lookup(o->lower, name, &node, &st);
	}
	return err ?: overlay_inode_for(node, &st, out);
}

static int overlay_revalidate(struct caller *c, struct inode *dir, const char *name, struct inode *found)
{
	if (overlay_of(dir)->orphaned)
		return -ENOENT;
	struct statx st;
	int err = host_node_confirm(overlay_of(found)->lower, overlay_of(dir)->lower, name, &st);
	if (!err)
		overlay_show(found, &st);
	return err;
}

static void overlay_refresh(struct caller *c, struct inode *inode)
{
	struct overlay_inode *o = overlay_of(inode);
	struct statx st;
	if (o->copied)
		tmp_refresh(c, inode);
	else if (!host_node_stat(o->lower, &st))
		overlay_show(inode, &st);
}

static int overlay_permission(struct caller *c, struct inode *inode, int may)
{
	return host_node_permission(c, overlay_of(inode)->lower, may);
}

static int overlay_list(struct caller *c, struct dentry *dir, struct listing *out)
{
	const struct overlay_inode *o = overlay_of(dir->inode);
	int err = o->orphaned ? 0 : host_node_list(o->lower, out);
	return err == -ENOENT ? 0 : err; /* the host has removed it, but the guest's entries remain */
}

static int overlay_readlink(struct caller *c, struct inode *inode, struct buffer *out)
{
	return host_node_readlink(overlay_of(inode)->lower, out);
}

static int overlay_lower_xattr(struct inode *inode, const char *name, bool exact, struct buffer *out)
{
	const struct overlay_inode *o = overlay_of(inode);
	if (o->copied || o->orphaned)
		return name ? -ENODATA : 0;
	return host_xattr_get(o->lower, name, exact, out);
}

static int overlay_watch(struct inode *inode)
{
	return overlay_of(inode)->copied ? 0 : host_watch_start(overlay_of(inode)->lower);
}

void overlay_pin(struct dentry *dentry)
{
	struct inode *inode = dentry->inode;
	struct overlay_inode *o = overlay_of(inode);
	if (!o->claimed && dentry->parent) /* another of its names may have been looked up since */
		o->place = place_below(overlay_of(dentry->parent->inode)->place, dentry->name);
	o->claimed = true;
	if (!S_ISDIR(inode->mode) && inode->nlink > 1) /* its other names may not have been looked up */
		inode_keep(inode);
	for (struct dentry *d = dentry; d->linked; d = d->parent) {
		dentry_pin(d);
		if (d->inode->ops == &overlay_inode_ops)
			overlay_of(d->inode)->claimed = true;
	}
}

/* A file that gets another name keeps its bytes if the host replaces it, as long as descriptors are plenty.
 */
static void overlay_claim(struct dentry *dentry)
{
	struct inode *inode = dentry->inode;
	struct overlay_inode *o = overlay_of(inode);
	overlay_pin(dentry);
	if (S_ISDIR(inode->mode) || !inode->nlink)
		return;
	o->relinked = true;
	if (inode->nlink < o->lower_nlink) /* its other names must count one less */
		inode_keep(inode);
	const struct descriptor_cache *cache = host_node_cache(o->lower);
	bool plenty = cache->open.used - cache->idle_count < cache->open.limit / 4;
	if (S_ISREG(inode->mode) && !o->copied && !o->held && plenty)
		host_node_open(o->lower, false, &o->held);
}

static int copy_lower(struct overlay_inode *o, off_t limit)
{
	struct descriptor *from;
	struct statx st;
	int err = host_node_open(o->lower, false, &from);
	if (err)
		return err;
	off_t lacking =
		host_node_stat(o->lower, &st)
			?: tmp_bytes_copy_from(&o->bytes, from->fd, 0, MIN((off_t)st.stx_size, limit));
	host_node_close(o->lower, from);
	if (lacking >= 0) /* the host may truncate it meanwhile */
		return 0;
	tmp_bytes_free(&o->bytes);
	return (int)lacking;
}

/* Brings the file's bytes into memory, up to `limit` of them. May sleep. */
static int copy_up(struct caller *c, struct dentry *dentry, off_t limit)
{
	struct inode *inode = dentry->inode;
	struct overlay_inode *o = overlay_of(inode);
	if (o->copied)
		return 0;
	{
		WITH_MUTEX(&o->copying);
		int err = o->copied || !limit ? 0 : copy_lower(o, limit);
		if (err || o->copied)
			return err;
		err = xattrs_copy_up(inode);
		if (err) {
			tmp_bytes_free(&o->bytes);
			return err;
		}
		overlay_pin(dentry);
		host_watch_end(inode);
		stop_holding(o);
		o->copied = true;
		tmp_refresh(c, inode);
	}
	if (inode->shared_maps)
		c->ops->remap_inode(c, inode);
	return 0;
}

int overlay_copy_up(struct caller *c, struct dentry *dentry)
{
	return overlay_lower(dentry->inode) ? copy_up(c, dentry, INT64_MAX) : 0;
}

static int overlay_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	int err = change->mask & ATTR_SIZE ? copy_up(c, dentry, change->size) : 0;
	if (err)
		return err;
	overlay_pin(dentry);
	if (change->mask & (ATTR_MODE | ATTR_UID | ATTR_GID)) {
		overlay_of(dentry->inode)->own_mode = true;
		overlay_of(dentry->inode)->lower->foreign =
			false; /* the host's groups no longer have a say */
	}
	return tmp_setattr(c, dentry, change);
}

static int overlay_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	return copy_up(c, f->path.dentry, INT64_MAX) ?: tmp_allocate(c, f, mode, offset, size);
}

/* An open file's data is the descriptor of the host's file, unless that had been copied already. */

static ssize_t overlay_read(struct caller *c, struct file *f, struct io *io)
{
	return overlay_of(f->inode)->copied ? tmp_file_ops.read(c, f, io)
					    : host_descriptor_read(f->data, io->buf, io->size, io->pos);
}

static ssize_t overlay_write(struct caller *c, struct file *f, struct io *io)
{
	return io->size ? copy_up(c, f->path.dentry, INT64_MAX) ?: tmp_file_ops.write(c, f, io) : 0;
}

static off_t overlay_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (overlay_of(f->inode)->copied)
		return tmp_file_ops.seek(c, f, offset, whence);
	if (whence != SEEK_SET && whence != SEEK_CUR)
		overlay_refresh(c, f->inode);
	return regular_seek(c, f, offset, whence, ((const struct descriptor *)f->data)->fd);
}

static int overlay_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	int err = may_write ? copy_up(c, f->path.dentry, INT64_MAX) : 0;
	if (err || overlay_of(f->inode)->copied)
		return err ?: tmp_file_ops.map(c, f, may_write, out);
	const struct descriptor *d = f->data;
	*out = (struct map_source){ d->fd, d->id, host_node_may_stay_mapped(overlay_of(f->inode)->lower) };
	return 0;
}

static void overlay_close(struct file *f)
{
	if (f->data)
		host_node_close(overlay_of(f->inode)->lower, f->data);
}

static const struct file_ops overlay_file_ops = {
	.read = overlay_read,
	.write = overlay_write,
	.ioctl = attr_flags_ioctl,
	.seek = overlay_seek,
	.map = overlay_map,
	.sync = tmp_sync,
	.release = overlay_close,
	.seekable = true,
};

static int overlay_open(struct caller *c, struct file *f)
{
	struct overlay_inode *o = overlay_of(f->inode);
	struct descriptor *d = NULL;
	int err = o->copied ? 0 : host_node_open(o->lower, false, &d);
	f->ops = &overlay_file_ops;
	f->data = d;
	return err;
}

const struct inode_ops overlay_inode_ops = {
	.lookup = overlay_lookup,
	.revalidate = overlay_revalidate,
	.confirm = overlay_confirm,
	.list = overlay_list,
	.readlink = overlay_readlink,
	.open = overlay_open,
	.refresh = overlay_refresh,
	.permission = overlay_permission,
	.setattr = overlay_setattr,
	.claim = overlay_claim,
	.lower_xattr = overlay_lower_xattr,
	.watch = overlay_watch,
	.allocate = overlay_allocate,
	.create = tmp_create,
	.link = tmp_link,
	.remove = tmp_unlink,
	.rename = tmp_rename,
	.release = overlay_release,
};

const struct fs_type overlay_fs_type = {
	.name = "overlay",
	.magic = OVERLAYFS_SUPER_MAGIC,
	.statfs = tmp_statfs,
	.release = grant_release,
};

struct host_node *overlay_lower(const struct inode *inode)
{
	return inode->ops == &overlay_inode_ops ? overlay_of(inode)->lower : NULL;
}

struct overlay_status overlay_status_of(const struct inode *inode)
{
	if (!overlay_lower(inode))
		return (struct overlay_status){ .claimed = true };
	const struct overlay_inode *o = overlay_of(inode);
	return (struct overlay_status){ o->orphaned ? NULL : o->lower,
					o->claimed,
					o->copied,
					o->relinked,
					o->own_mode,
					o->lower_nlink > 1 };
}

SNAPSHOT_TYPE(file, overlay, &overlay_file_ops, file_snapshot_reopen);
