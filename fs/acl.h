/* POSIX access control lists. Each is kept as the extended attribute that carries it. Nothing here drops the
 * kernel lock. */
#pragma once

#include "fs/vfs.h"

/* For one who does not own the inode: 0, -EACCES, or -ENODATA if it has no list and its mode decides. */
int acl_permission(const struct cred *cred, struct inode *inode, int may);

/* As setxattr. An empty value removes the list. */
int acl_set(struct caller *c, const struct path *path, const char *name, struct reader value);

/* Brings the access list in line with the mode, which has just been set. */
int acl_chmod(struct caller *c, struct dentry *d);

/* For a file that is to be made in `dir`: narrows *mode by the directory's default list, and adds the file's
 * own lists to `xattrs`. With no default list it applies the umask. */
int acl_inherit(struct inode *dir, mode_t *mode, mode_t umask, struct list *xattrs);

/* Spells the ids in a stored list as the caller does. */
void acl_to_guest(const struct cred *cred, struct buffer *value);

/* Exchanges two users, and two groups, wherever the list names them. */
void acl_swap_ids(struct buffer *value, const uid_t uids[2], const gid_t gids[2]);
