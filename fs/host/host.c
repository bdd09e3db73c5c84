/* The inodes of the host file system, through which the VFS shows a grant as the host has it. */
#include "fs/host/host.h"

#include <linux/magic.h>

#include "common/heap.h"
#include "fs/host/device.h"
#include "fs/host/system_file.h"
#include "fs/host/watch.h"
#include "fs/overlay/overlay.h"
#include "fs/state.h"

static void show(struct inode *inode, const struct statx *st)
{
	const struct host_inode *host = inode->data;
	uid_t uid = inode->uid;
	gid_t gid = inode->gid;
	host_node_show(host->node, st);
	inode->mode |= host->setid;
	if (host->guest_owned) {
		inode->uid = uid;
		inode->gid = gid;
	}
}

struct host_node *host_node_behind(const struct inode *inode)
{
	return inode->ops == &host_inode_ops ? host_node_of(inode) : overlay_lower(inode);
}

int host_fs_inode_for(struct host_node *node, const struct statx *st, struct inode **out)
{
	if (node->inode) {
		*out = inode_get(node->inode);
	} else {
		AUTO_FREE struct host_inode *host = kalloc(sizeof *host);
		*out = node->inode = host ? inode_new(node->grant->fs, &host_inode_ops, node->type) : NULL;
		if (!*out)
			return -ENOMEM;
		node->refs++;
		host->node = node;
		node->inode->data = steal(host);
	}
	show(*out, st);
	return 0;
}

int host_fs_may_rebind(const struct inode *inode)
{
	const struct host_inode *host = inode->data;
	bool in_use = host->node->writer.holders || (host->former && host->former->reader.holders);
	return in_use ? -EBUSY : 0;
}

int host_fs_rebind(struct inode *inode, struct host_node *node, const struct statx *st)
{
	struct host_inode *host = inode->data;
	host_watch_end(inode);
	host_node_put(host->former);
	host->former = host->node;
	host->former->inode = NULL;
	host->node = node;
	node->refs++;
	node->inode = inode;
	show(inode, st);
	return 0;
}

/* The host may give the number of a removed file to a new one. */
static struct inode *host_fs_primary(struct inode *inode)
{
	struct host_inode *host = inode->data;
	if (host->primary)
		return host->primary;
	struct tree *all = &inode->fs->vfs->host_primaries;
	struct host_id id = host->node->id;
	for (struct tree_node *at = tree_at_least(all, id.ino); at && at->key == id.ino; at = tree_next(at)) {
		const struct host_node *twin = tree_entry(at, struct host_inode, primary_node)->node;
		if (twin->grant != host->node->grant && tree_linked(&twin->tree_node) &&
		    !memcmp(&twin->id, &id, sizeof id))
			return host->primary = inode_get(twin->inode);
	}
	tree_insert(all, &host->primary_node, id.ino);
	return host->primary = inode;
}

static void host_fs_release(struct inode *inode)
{
	struct host_inode *host = inode->data;
	if (host->primary == inode)
		tree_remove(&inode->fs->vfs->host_primaries, &host->primary_node);
	else
		inode_put(host->primary);
	if (host->removed && S_ISREG(inode->mode))
		inode->fs->vfs->storage.host_bytes -= (int64_t)host->usage.counted;
	host_node_of(inode)->inode = NULL;
	host_node_put(host_node_of(inode));
	host_node_put(host->former);
	kfree(inode->data);
}

int host_fs_lookup(struct caller *c, struct inode *dir, const char *name, struct inode **out)
{
	AUTO(host_node) node = NULL;
	struct statx st;
	return host_node_lookup(host_node_of(dir), name, &node, &st) ?: host_fs_inode_for(node, &st, out);
}

static int host_fs_revalidate(struct caller *c, struct inode *dir, const char *name, struct inode *found)
{
	if (host_node_of(dir)->grant->immutable && !system_file_is_due(found))
		return 0;
	struct statx st;
	int err = host_node_confirm(host_node_of(found), host_node_of(dir), name, &st);
	if (!err)
		show(found, &st);
	return err;
}

void host_fs_refresh(struct caller *c, struct inode *inode)
{
	struct statx st;
	if ((!host_node_of(inode)->grant->immutable || system_file_is_due(inode)) &&
	    !host_node_stat(host_node_of(inode), &st))
		show(inode, &st);
}

static int host_fs_permission(struct caller *c, struct inode *inode, int may)
{
	struct host_node *node = host_node_of(inode);
	if (may & MAY_WRITE && node->read_only && (S_ISREG(node->type) || S_ISDIR(node->type)))
		return -EROFS;
	return host_node_permission(c, node, may);
}

static int host_fs_list(struct caller *c, struct dentry *dir, struct listing *out)
{
	return host_node_list(host_node_of(dir->inode), out);
}

static int host_fs_readlink(struct caller *c, struct inode *inode, struct buffer *out)
{
	return host_node_readlink(host_node_of(inode), out);
}

static int host_fs_lower_xattr(struct inode *inode, const char *name, bool exact, struct buffer *out)
{
	return host_xattr_get(host_node_of(inode), name, exact, out);
}

static int host_fs_store_xattr(struct caller *c, struct dentry *d, const char *name,
			       const struct reader *value)
{
	return host_xattr_store(host_node_of(d->inode), name, value);
}

static int host_fs_watch(struct inode *inode)
{
	return host_watch_start(host_node_of(inode));
}

const struct inode_ops host_inode_ops = {
	.lookup = host_fs_lookup,
	.revalidate = host_fs_revalidate,
	.list = host_fs_list,
	.readlink = host_fs_readlink,
	.open = host_fs_open,
	.refresh = host_fs_refresh,
	.permission = host_fs_permission,
	.setattr = host_fs_setattr,
	.lower_xattr = host_fs_lower_xattr,
	.store_xattr = host_fs_store_xattr,
	.primary = host_fs_primary,
	.watch = host_fs_watch,
	.sync_dir = host_fs_sync_dir,
	.allocate = host_fs_allocate,
	.create = host_dir_create,
	.link = host_dir_link,
	.remove = host_dir_remove,
	.rename = host_dir_rename,
	.release = host_fs_release,
};

static void host_fs_statfs(struct filesystem *fs, struct statfs *out)
{
	const struct grant *grant = fs->data;
	struct statfs host;
	if (!host_fstatfs(grant->root->root_dir, &host))
		*out = host;
}

/* A grant that is not writable stays so. */
static int host_fs_remount(struct caller *c, struct filesystem *fs, const char *options)
{
	const struct grant *grant = fs->data;
	return !grant->writable ? -EPERM : *options ? -EINVAL : 0;
}

const struct fs_type host_fs_type = {
	.name = "hostfs",
	.magic = HOSTFS_SUPER_MAGIC,
	.statfs = host_fs_statfs,
	.remount = host_fs_remount,
	.sync = host_fs_sync_all,
	.release = grant_release,
};
