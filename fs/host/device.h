/* Device nodes that the guest makes in a writable grant. On the host one would lead to the host's own device,
 * so they are kept in memory and end with the sandbox. A whiteout, device 0:0, is harmless and reaches the
 * host.
 *
 * These take the place of host_fs_create and its kin in a directory's operations, and call them for the rest.
 */
#pragma once

#include "fs/dentry.h"

int host_dir_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec,
		    struct inode **out);
int host_dir_link(struct caller *c, struct dentry *existing, struct dentry *entry);
int host_dir_remove(struct caller *c, struct dentry *entry);
int host_dir_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags);
