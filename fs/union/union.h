/* The file system that a guest mounts with `mount -t overlay`: a union of directories of its own tree, as in
 * Linux's overlayfs. It has nothing to do with fs/overlay, which shows a grant. */
#pragma once

#include "fs/inode.h"

extern const struct fs_type union_fs_type;

/* Whether an inode is one of a union's. Accepts NULL. */
bool union_holds(const struct inode *inode);

/* Borrows the upper layer's file that takes the writes to `f`; or NULL, unless `f` is a union's and writable.
 */
const struct file *union_written_file(const struct file *f);
