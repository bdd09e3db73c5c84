/* The host file system: a grant, shown as it is. If it is writable, changes reach the host. */
#pragma once

#include "fs/host/disk_usage.h"
#include "fs/host/read.h"

extern const struct fs_type host_fs_type;

/* The rest is shared by the files of this folder. */

struct host_inode {
	struct host_node *node;
	struct host_node *former; /* before host_fs_rebind, for those who still have that open; or NULL */
	/* What the host is never told: set-id bits, and owners that the guest has chosen. */
	mode_t setid;
	bool guest_owned;
	struct disk_usage usage;
	struct inode *primary; /* NULL until it is asked for; a reference, unless it is this one */
	struct tree_node primary_node;
	struct cache_validity checked; /* of a system file: see fs/host/system_file.h */
	bool removed;		       /* by the guest, which gets its room back once it is closed */
};

extern const struct inode_ops host_inode_ops;

static inline struct host_node *host_node_of(const struct inode *inode)
{
	return ((const struct host_inode *)inode->data)->node;
}

/* Takes any inode. Borrows the host file that it shows, directly or through an overlay; or NULL. */
struct host_node *host_node_behind(const struct inode *inode);

int host_fs_inode_for(struct host_node *node, const struct statx *st, struct inode **out);
/* Makes an inode show another file. The first says whether that can be done, and the second returns 0. */
int host_fs_may_rebind(const struct inode *inode);
int host_fs_rebind(struct inode *inode, struct host_node *node, const struct statx *st);
int host_fs_lookup(struct caller *c, struct inode *dir, const char *name, struct inode **out);
void host_fs_refresh(struct caller *c, struct inode *inode);

file_opener host_fs_open;
int host_fs_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size);
int host_fs_resize(struct host_node *node, off_t size);
int host_fs_sync_dir(struct inode *dir);
int host_fs_sync_all(struct filesystem *fs);

int host_fs_set_mode(struct host_node *node, mode_t mode);
int host_fs_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change);
int host_fs_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out);
int host_fs_link(struct caller *c, struct dentry *existing, struct dentry *entry);
int host_fs_remove(struct caller *c, struct dentry *entry);
int host_fs_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags);
