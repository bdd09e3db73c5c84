/* Extended attributes. An inode has a list of its own. If it shows a host file, that list lies over the
 * host's: see `lower_xattr` in fs/inode.h. Nothing here drops the kernel lock, but a change in a union. */
#pragma once

#include "common/protocol/xattr.h"
#include "fs/vfs.h"

/* Ids in a value are spelled as in the first user namespace. */
struct xattr {
	struct list link;
	size_t size;
	char *name;   /* after the value */
	bool covers;  /* the host's file, or an image's, has the name too */
	bool removed; /* it only hides that one */
	char value[];
};

/* As the syscalls. */
int path_get_xattr(struct caller *c, const struct path *path, const char *name, struct buffer *out);
/* Appends the names that the caller may see, each with its NUL. */
int path_list_xattrs(struct caller *c, const struct path *path, struct buffer *out);
/* `flags` are XATTR_CREATE and XATTR_REPLACE. */
int path_set_xattr(struct caller *c, const struct path *path, const char *name, struct reader value,
		   int flags);
int path_remove_xattr(struct caller *c, const struct path *path, const char *name);

/* The rest are the kernel's own, and check no permission. */

/* Appends the value, or returns -ENODATA. Unless `exact`, the host's may be a millisecond old. */
int xattr_read(struct inode *inode, const char *name, bool exact, struct buffer *out);

/* Appends every name, each with its NUL. */
int xattr_read_names(struct inode *inode, struct buffer *out);

/* Sets it or, with a NULL value, removes it: on the host if the file system keeps it there. */
int xattr_write(struct caller *c, struct dentry *d, const char *name, const struct reader *value);

/* Records that it has been removed, whether or not the inode has it. */
int xattr_hide(struct dentry *d, const char *name);

/* One that is in no list yet. NULL if there is no room. */
struct xattr *xattr_new(const char *name, struct reader value);

/* Adds what a lower layer has to an inode that lacks the name. 0 or -ENOSPC. */
int xattr_add(struct inode *inode, const char *name, struct reader value);

/* Borrows one from the inode's own list; or NULL. */
struct xattr *xattr_find_own(const struct inode *inode, const char *name);

/* Makes the host's attributes the inode's own, before it stops following the host's file. */
int xattrs_copy_up(struct inode *inode);

void xattrs_move(struct list *to, struct list *from);
void xattrs_free(struct list *xattrs);
