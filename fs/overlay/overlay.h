/* The overlay: a grant whose changes stay in memory. */
#pragma once

#include "fs/inode.h"
#include "fs/overlay/seen.h"

struct host_node;

extern const struct fs_type overlay_fs_type;

/* Gives a new reference to the inode of a node. */
int overlay_inode_for(struct host_node *node, const struct statx *st, struct inode **out);

/* Brings a regular file's bytes into memory, if they are still the host's. May sleep. */
int overlay_copy_up(struct caller *c, struct dentry *dentry);

/* The host file that any inode shows or began as, or NULL. */
struct host_node *overlay_lower(const struct inode *inode);

/* The rest is for layers, and takes inodes and file systems of any kind. */

struct overlay_status {
	struct host_node *lower; /* NULL too for a directory that the host has taken away */
	bool claimed;		 /* the guest has changed or made it */
	bool copied;		 /* its bytes are no longer the host's */
	bool relinked;		 /* the guest has changed its names */
	bool own_mode;		 /* the guest has set its mode or its owners */
	bool host_linked;	 /* the host's file has several names */
};

struct overlay_status overlay_status_of(const struct inode *inode);

/* While this is on, the state in which each host file is first looked up is recorded. 0 or -ENOMEM. */
int overlay_remember_files(struct filesystem *fs, bool on);

/* That state, as stamp_of_file gives it, for a place below the root's; or 0 if the guest saw no file there.
 */
uint64_t overlay_first_stamp(const struct filesystem *fs, uint64_t place);
uint64_t overlay_root_place(const struct filesystem *fs);
