/* Adding, removing and renaming the entries of directories, with Linux's checks. */
#pragma once

#include "fs/dentry.h"
#include "fs/vfs.h"

/* Makes `name`, which the caller has found missing, in `dir`. It fills in the owners of `spec`, and
 * applies the umask, or the default access list, to its mode. *out is a new reference. */
int entry_create(struct caller *c, const struct path *dir, const char *name, struct inode_spec spec,
		 mode_t umask, struct dentry **out);

int vfs_mkdir(struct caller *c, const struct pathname *name, mode_t mode);
int vfs_symlink(struct caller *c, const struct pathname *name, const char *target);
int vfs_link(struct caller *c, const struct pathname *existing, const struct pathname *name);
int vfs_rmdir(struct caller *c, const struct pathname *name);
int vfs_rename(struct caller *c, const struct pathname *from, const struct pathname *to, uint32_t flags);
