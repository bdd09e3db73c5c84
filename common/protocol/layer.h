/* A layer: what guests have changed in the file systems that live in memory, as a sequence of entries in one
 * host file. Each is followed by its path. Its bytes, with holes where the file has them, lie at
 * `content_at`, anywhere before the next entry. A directory that is made comes before what is in it, and one
 * that is removed or replaced after. Version 2 adds flags and LAYER_LONG's fields, so both are read alike.
 * The sentry writes a layer, so other readers trust none of it. */
#pragma once

#include <linux/limits.h>
#include <sys/stat.h>

#include "common/buffer.h"

#define LAYER_END UINT32_MAX	/* the root of the last entry */
#define LAYER_OWN_ID UINT32_MAX /* whoever owns the caller's files in the guest, in any run */

enum { LAYER_PATH_MAX = 32 << 10 };

/* What a host's file is like. Zeroed, there is none. */
struct layer_state {
	uint64_t mode, size, hash;
};

enum layer_flag {
	/* The guest saw a host file at its path. As the sentry saves it, `base.hash` is that file's first
	 * stamp_of_file. */
	LAYER_COVERS = 1,
	LAYER_APPLIED = 2, /* it no longer counts: it has been written to the host, or been replaced */
	LAYER_KEPT = 4,	   /* only as the sentry saves it: its bytes are still in the layer that was loaded */
	/* The guest left the host's content as it was, so it changes only attributes. `base.hash` is the host
	 * file's stamp_of_content. It has bytes only if it is LAYER_LINKED too. */
	LAYER_UNCHANGED = 8,
	LAYER_LINKED = 16, /* another entry is the same file */
	LAYER_XATTRS = 32, /* it is no file: its bytes are the extended attributes of the entry before it */
	LAYER_MOVED =
		64, /* its bytes are those of a host file, so the guest has not added them to the disk */
	/* Set by the launcher: it is a git index, and `base` is the state of the list of the host's entries.
	 */
	LAYER_INDEX = 128,
	LAYER_LONG = 256, /* it has the fields that follow `base`, which version 1 lacks */
};

/* The extended attribute that names the host file that an entry began as: a root as a uint32_t, then a path.
 */
#define LAYER_ORIGIN_XATTR "trusted.sentry.origin"

/* One that stands for an attribute that the guest has removed. Its value is that one's name, with a NUL. */
#define LAYER_REMOVED_XATTR "trusted.sentry.removed"

/* How a database begins. Its logs count as part of it when a layer is loaded or applied. */
#define SQLITE_MAGIC "SQLite format 3"

enum { LAYER_XATTR_BYTES_MAX = 80 << 20 }; /* more than a file can have */

/* Each extended attribute is this, a name with its NUL, and a value. */
struct layer_xattr {
	uint32_t name_size, value_size;
};

struct layer_entry {
	uint32_t root; /* which file system */
	uint32_t flags;
	uint32_t mode; /* 0 for a deletion */
	uint32_t uid, gid;
	uint32_t path_size;
	uint64_t size;	     /* of a regular file, or of a symlink's text */
	uint64_t content_at; /* hard links have the same */
	uint64_t next_at;
	int64_t mtime_s, mtime_ns;
	struct layer_state base; /* the host's file as the guest first saw it */
	int64_t ctime_s;
	uint32_t ctime_ns;
	uint32_t ino; /* the low half of its inode number */
};

enum { LAYER_SHORT_ENTRY_BYTES = offsetof(struct layer_entry, ctime_s) };

/* Reads entries through a buffer. Set `fd`, and zero the rest. */
struct layer_reader {
	int fd;
	uint64_t at;
	size_t size;
	char bytes[sizeof(struct layer_entry) + LAYER_PATH_MAX];
};

/* Reads at most LAYER_PATH_MAX bytes. Returns 0, -EBADMSG if the file ends first, or a host error. */
int layer_read(struct layer_reader *r, uint64_t at, void *to, size_t size);

/* Reads and checks the entry at `at`. Its path is relative and plain, or empty for a root that is a file.
 * Returns 0, -EBADMSG or a host error. */
int layer_read_entry(struct layer_reader *r, uint64_t at, struct layer_entry *entry,
		     char path[LAYER_PATH_MAX]);

/* Whether a path has no "." or "..", and no slash but between two names. */
bool layer_path_is_plain(const char *path);

/* Takes an extended attribute off the bytes of a LAYER_XATTRS entry. False at their end, or at damage. */
bool layer_next_xattr(struct reader *bytes, const char **name, struct reader *value);
void layer_append_xattr(struct buffer *bytes, const char *name, const void *value, size_t size);
/* The name of the attribute that this one says is removed; or NULL. */
const char *layer_removed_xattr(const char *name, struct reader value);

/* Gathers small writes that follow each other. Set `fd`, and zero the rest. */
struct layer_writer {
	int fd;
	uint64_t at;
	size_t size;
	char bytes[64 << 10];
};

/* Each returns 0 or a negative errno, like all that follow. */
int layer_write(struct layer_writer *w, uint64_t at, const void *bytes, size_t size);
int layer_write_entry(struct layer_writer *w, uint64_t at, const struct layer_entry *entry, const char *path);
int layer_write_end(struct layer_writer *w, uint64_t at); /* the last entry; flushes */
int layer_flush(struct layer_writer *w);

/* Takes the bytes from `pos` on in a file. */
typedef int layer_sink(void *context, const void *bytes, size_t size, uint64_t pos);

/* Hands over the `size` bytes at `at` in a host file, but for its holes. Only for a thread with a large
 * stack. */
int layer_transfer(int fd, uint64_t at, uint64_t size, layer_sink *sink, void *context);

/* A sink whose context is a place in a host file. */
struct layer_place {
	int fd;
	uint64_t at;
};

layer_sink layer_store;

/* One whose context is zeroed memory of the whole size. */
layer_sink layer_copy_to_memory;
