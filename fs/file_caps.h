/* The attribute security.capability. Revision 3 of it names the user for whose user namespaces it counts, and
 * revision 2 counts in all. Nothing here drops the kernel lock. */
#pragma once

#include "fs/dentry.h"

/* Checks a value that is being set, and points it at the form that is stored, in `room`. */
int file_caps_from_guest(const struct cred *cred, struct reader *value, struct vfs_ns_cap_data *room);

/* Turns a stored value into what the caller is to see. That has revision 2 if it counts for the caller. */
int file_caps_to_guest(const struct cred *cred, struct buffer *value);

/* After a change of the file's bytes, and of its owner. The host sees to its own files when they are written.
 */
void file_caps_drop_for_write(struct inode *inode);
void file_caps_drop(struct caller *c, struct dentry *d);
