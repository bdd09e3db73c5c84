/* Tells inotify's watches what has happened. Events are IN_ bits. Nothing here drops the kernel lock. */
#pragma once

#include "fs/dentry.h"
#include "fs/vfs.h"

void notify_inode(struct inode *inode, uint32_t event);			    /* its own watches */
void notify_entry(const struct dentry *d, uint32_t event, uint32_t cookie); /* its directory's */
void notify_dentry(const struct dentry *d, uint32_t event);		    /* both */

/* Before the dentries change: the inode of `from` is to be at `to`. */
void notify_moving(const struct dentry *from, const struct dentry *to);

struct fs_event;

/* For events from the host. The second is IN_DELETE_SELF. */
void notify_tell(struct inode *inode, const struct fs_event *event);
void notify_end(struct inode *inode);

/* Each ends the watches. */
void notify_deleted(struct inode *inode);
void notify_unmounted(struct filesystem *fs);
