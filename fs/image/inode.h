/* What the files of fs/image share. */
#pragma once

#include "fs/host/descriptor.h"
#include "fs/image/image.h"
#include "fs/tmp/node.h"

struct image_fs {
	const struct image_tree *image;
	int dir;	    /* the host's, with the data files */
	struct tree inodes; /* by the number of their node */
	struct descriptor packs[];
};

struct image_inode {
	struct tmp_bytes bytes; /* first, for tmp's operations */
	struct tree_node tree_node;
	struct inode *inode;
	struct image_node node;
	struct descriptor own_file; /* unless it lies in a pack */
	struct mutex copying;
	bool claimed;
};

/* A regular file changes from the first to the second when its bytes are copied. */
extern const struct inode_ops image_inode_ops, image_copied_ops;

static inline struct image_inode *image_inode_of(const struct inode *inode)
{
	return inode->data;
}

static inline const struct image_index *image_index_of(const struct filesystem *fs)
{
	return &((const struct image_fs *)fs->data)->image->index;
}

/* Borrows the inode of a node, if it is in memory; or NULL. */
struct inode *image_inode_find(const struct filesystem *fs, uint32_t node);

/* In file.c. */
file_opener image_file_open;
int image_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change);
int image_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size);
