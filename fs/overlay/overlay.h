/* The overlay: a grant whose changes stay in memory. */
#pragma once

#include "fs/inode.h"
#include "fs/view.h"

extern const struct fs_type overlay_fs_type;

/* For a VIEW_COW entry. */
int overlay_new(struct caller *c, const struct view *view, const struct view_entry *entry,
		struct filesystem **out);

/* Brings a regular file's bytes into memory, if they are still the host's. May sleep. */
int overlay_copy_up(struct caller *c, struct dentry *dentry);

/* For saving a layer. Each takes any inode. The host file that it shows or began as, or NULL; the same if its
 * bytes are still only there; and whether the guest has changed it. */
struct host_node *overlay_lower(const struct inode *inode);
struct host_node *overlay_unchanged_content(const struct inode *inode);
bool overlay_is_claimed(const struct inode *inode);
