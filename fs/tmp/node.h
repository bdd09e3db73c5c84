/* The inodes of a tmp file system, for the overlay and the VFS to build on. An inode given to the
 * operations here has `data` that begins with a struct tmp_bytes. */
#pragma once

#include "fs/tmp/bytes.h"
#include "fs/tmp/tmp.h"

extern const struct file_ops tmp_file_ops;

int tmp_inode_new(struct filesystem *fs, const struct inode_spec *spec, struct inode **out);
int tmp_resize(struct inode *inode, off_t size);
int tmp_write_on_heap(struct inode *inode, const void *from, size_t size, off_t pos); /* see bytes.h */
void tmp_refresh(struct caller *c, struct inode *inode);
int tmp_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change);
int tmp_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size);
int tmp_sync(struct caller *c, struct file *f, bool data_only);
void tmp_statfs(struct filesystem *fs, struct statfs *out);

/* Each claims whatever it changes, so they serve an overlay's directories as they are. */
int tmp_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out);
int tmp_link(struct caller *c, struct dentry *existing, struct dentry *entry);
int tmp_unlink(struct caller *c, struct dentry *entry);
int tmp_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags);
