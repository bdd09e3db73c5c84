/* The index of an image: its whole tree of files, with the layers merged, in one file that is mapped and
 * never parsed. A header is followed by the nodes, the entries and the text. The bytes of regular files lie
 * in data files beside it. It is made from hostile archives, so every accessor checks what it reads. */
#pragma once

#include <sys/stat.h>

#include "common/buffer.h"

#define IMAGE_MAGIC "sentryix"

enum { IMAGE_VERSION = 1, IMAGE_LAYERS_MAX = 256, IMAGE_ROOT = 0 };

struct image_header {
	char magic[8];
	uint32_t version, layer_count;
	uint32_t node_count, entry_count, text_size, padding;
};

/* An inode. A directory has a higher number than the one that holds it. */
struct image_node {
	uint32_t mode, uid, gid, nlink;
	uint64_t size; /* of a directory: how many entries it has */
	/* A file's offset in its data file, a symlink's in the text, a directory's first entry, or a device's
	 * number. */
	uint64_t at;
	int64_t mtime_s;
	uint32_t mtime_ns;
	uint32_t layer, file; /* the data file: the layer's pack is 0, and any other has one file */
	uint32_t xattrs_at, xattrs_size; /* in the text, as layer_next_xattr reads them */
	uint32_t parent, entry;		 /* its first name */
	uint32_t padding;
};

/* Those of a directory follow each other, in the order of strcmp. */
struct image_entry {
	uint32_t name_at, node;
};

struct image_index {
	const struct image_node *nodes;
	const struct image_entry *entries;
	const char *text;
	uint32_t layer_count, node_count, entry_count, text_size;
};

/* An image of the store, as the launcher has opened it. The sentry inherits the mapping of its index. */
struct image_tree {
	const char *id;	       /* "sha256:...", the digest of its configuration */
	const char *directory; /* on the host, free of symlinks */
	struct image_index index;
};

struct image_data_name {
	char text[24];
};

/* Checks only the header and the root, so it takes the same time for any size. */
bool image_index_open(struct image_index *index, const void *bytes, size_t size);

/* Each returns 0, or -EIO if the index is damaged. A lookup may also give -ENOENT. */
int image_node_read(const struct image_index *index, uint32_t number, struct image_node *out);
int image_entry_read(const struct image_index *index, uint32_t dir, uint64_t position, const char **name,
		     uint32_t *number);
int image_lookup(const struct image_index *index, uint32_t dir, const char *name, uint32_t *number);
/* Follows no symlink. */
int image_lookup_path(const struct image_index *index, const char *path, uint32_t *number);
/* Appends an absolute path at which image_lookup_path finds the node. */
int image_node_path(const struct image_index *index, uint32_t number, struct buffer *out);

/* These take a node that image_node_read has given. */
struct reader image_node_target(const struct image_index *index, const struct image_node *node);
struct reader image_node_xattrs(const struct image_index *index, const struct image_node *node);

/* The name of a data file in the image's directory. */
struct image_data_name image_data_name(uint32_t layer, uint32_t file);
