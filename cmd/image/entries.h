/* The `entries` file of an unpacked layer: a record for each entry of its tar archive, in order. Each is
 * followed by its path, the target of a link, and its extended attributes. */
#pragma once

#include <linux/limits.h>
#include <stdio.h>

#include "common/buffer.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARK ".wh..wh..opq"

enum { ENTRY_XATTR_BYTES_MAX = 128 << 10 };

struct entry_record {
	uint32_t mode; /* with no type, it is a hard link */
	uint32_t uid, gid;
	uint32_t file; /* the number of the file that has its bytes, or 0 for the pack */
	uint64_t size;
	/* Where its bytes are in the archive, and so in the pack unless it has a file. 0 for a sparse file,
	 * which the archive encodes. For a device, its number. */
	uint64_t at;
	int64_t mtime_s;
	uint32_t mtime_ns;
	uint32_t path_size, target_size, xattrs_size;
};

struct tar_entry {
	struct entry_record record;
	char path[PATH_MAX], target[PATH_MAX]; /* a path is relative and plain, or empty for the root */
	char xattrs[ENTRY_XATTR_BYTES_MAX];    /* as layer_next_xattr reads them */
};

/* Returns 0, or -1 with an error. */
int entry_write(FILE *file, struct tar_entry *entry);

/* Returns 1, 0 at the end, or -1 with an error. */
int entry_read(FILE *file, struct tar_entry *entry);

/* How much an image may hold. */
struct image_limits {
	uint64_t bytes, entries;
};

/* Records that there are too many, and returns -1. */
int refuse_bytes(const struct image_limits *limits);
int refuse_entries(const struct image_limits *limits);
