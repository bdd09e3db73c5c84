/* Dentries: the names of inodes, and the cache of them. Nothing here drops the kernel lock. */
#pragma once

#include "fs/inode.h"

struct dentry {
	int refs; /* each child holds one. At 0, a linked dentry waits in the cache. */
	struct filesystem *fs;
	struct inode *inode;   /* NULL if it records that there is no such entry */
	struct dentry *parent; /* NULL for a root */
	char *name;
	bool linked; /* a lookup finds it */
	bool pinned; /* it is the only record of its entry, and holds a reference to itself */
	uint32_t hash;
	struct dentry *next_in_bucket;
	struct list children, sibling; /* the linked ones */
	struct list idle_link;
	struct list mounts; /* those that cover it, in any namespace */
};

struct dentry *dentry_get(struct dentry *d);
void dentry_put(struct dentry *d);
DEFINE_AUTO(dentry);
