/* What the files of fs/overlay share about an inode that shows a host file. */
#pragma once

#include "fs/host/read.h"
#include "fs/overlay/overlay.h"
#include "fs/tmp/node.h"

struct overlay_inode {
	struct tmp_bytes bytes; /* first, for tmp's operations */
	struct host_node *lower;
	bool claimed, copied;
	bool own_mode;		 /* the guest has set its mode or its owners */
	bool relinked;		 /* the guest has renamed it, or given it another name */
	bool orphaned;		 /* a claimed directory, at whose path the host now has none */
	uint64_t place;		 /* the host path at which the guest found it; see seen.h */
	uint64_t stamp;		 /* of the host's file, when it was last asked about */
	struct descriptor *held; /* keeps the bytes of a relinked file, whatever becomes of the host's name */
	struct cache_validity validity; /* since a claimed directory was last compared with the host's path */
	struct timespec lower_mtime;
	uint32_t lower_nlink;
	struct mutex copying;

	/* Only in the root. */
	struct seen_files seen;
	bool remembers;
};

extern const struct inode_ops overlay_inode_ops;

static inline struct overlay_inode *overlay_of(const struct inode *inode)
{
	return inode->data;
}

/* Takes from the host's attributes those that the guest has not made its own. */
void overlay_show(struct inode *inode, const struct statx *st);

/* Pins a dentry and the directories above it. */
void overlay_pin(struct dentry *dentry);

/* The `confirm` of inode_ops. */
int overlay_confirm(struct caller *c, struct dentry *d, bool passing);
