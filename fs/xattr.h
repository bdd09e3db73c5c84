/* Extended attributes, which files in memory can have. Nothing here drops the kernel lock. */
#pragma once

#include "fs/vfs.h"

int path_get_xattr(struct caller *c, const struct path *path, const char *name, struct buffer *out);
/* Appends the names that the caller may see, each with its NUL. */
int path_list_xattrs(struct caller *c, const struct path *path, struct buffer *out);
/* `flags` are XATTR_CREATE and XATTR_REPLACE. */
int path_set_xattr(struct caller *c, const struct path *path, const char *name, struct reader value,
		   int flags);
int path_remove_xattr(struct caller *c, const struct path *path, const char *name);

/* The kernel's own addition to an inode that lacks the name. It checks no permission. 0 or -ENOSPC. */
int xattr_add(struct inode *inode, const char *name, struct reader value);

void xattrs_free(struct inode *inode);
