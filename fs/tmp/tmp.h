/* File systems in memory. The dentries are the directories: an entry exists because it is pinned. */
#pragma once

#include "fs/inode.h"

extern const struct fs_type tmp_fs_type;

/* An empty one that passes for `type`, whose root has this mode and these owners. NULL for ENOMEM.
 * Its `data` and the type's `release` are the caller's to use. */
struct filesystem *tmp_fs_new(struct caller *c, const struct fs_type *type, const struct inode_spec *root);

/* The kernel's own changes, which check no permission. *out, if wanted, is borrowed until the entry is
 * removed. */
int tmp_add(struct caller *c, struct dentry *dir, const char *name, const struct inode_spec *spec,
	    struct dentry **out);
void tmp_remove(struct dentry *dir, const char *name);
