/* The image file system: a file system in memory that begins with the files of an image. */
#pragma once

#include "common/protocol/image.h"
#include "common/protocol/layer.h"
#include "common/protocol/view.h"
#include "fs/dentry.h"

extern const struct fs_type image_fs_type;

/* For a VIEW_IMAGE entry, which must outlive it. Gives a new reference. */
int image_fs_mount(struct caller *c, const struct view_entry *entry, struct filesystem **out);

/* The rest takes inodes and file systems of any kind. */

/* The image that a file system began as, or NULL. */
const struct image_tree *image_of_fs(const struct filesystem *fs);

struct image_status {
	bool in_image; /* it began as one of the image's nodes. If not, the rest is zeroed. */
	bool claimed;  /* the guest has changed its attributes, names, entries or bytes */
	bool copied;   /* its bytes are in the struct tmp_bytes with which its `data` begins */
	uint32_t node; /* image_node_path names it */
};

struct image_status image_status_of(const struct inode *inode);

/* Gives a new reference to the inode of a node of an image file system. */
int image_inode_for(struct filesystem *fs, uint32_t node, struct inode **out);

/* As layer_transfer, for a regular file of the image that is not copied. */
int image_file_transfer(struct inode *inode, layer_sink *sink, void *context);

/* Hears of a name at which the tree differs from the image. `d` is NULL if the name is gone. */
typedef int image_visitor(void *context, const char *path, struct dentry *d);

/* Visits every difference in an image file system, each after the directories above it. Paths are relative.
 * Sets *incomplete if it leaves out what is too deep for a layer. Returns 0 or the first error. */
int image_visit_changes(struct caller *c, struct filesystem *fs, image_visitor *visit, void *context,
			bool *incomplete);
