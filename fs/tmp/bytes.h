/* The contents of a file in memory: on the heap while it is small and unmapped, then in a memfd.
 * Nothing here drops the kernel lock. */
#pragma once

#include "fs/inode.h"

struct tmp_bytes {
	struct filesystem *fs; /* whose limit it counts against */
	off_t size;
	uint64_t charged; /* whole pages */
	char *heap;
	size_t capacity;
	int memfd; /* or -1 */
	uint64_t memfd_id;
	struct list link; /* among those with a memfd */
	bool sparse;	  /* only the host knows which pages it has */
};

static inline struct tmp_bytes tmp_bytes_empty(struct filesystem *fs)
{
	return (struct tmp_bytes){ .fs = fs, .memfd = -1 };
}

/* How many more bytes, in whole pages, both its own limit and the sandbox's allow. */
uint64_t tmp_fs_room(const struct filesystem *fs);

void tmp_bytes_free(struct tmp_bytes *b);

ssize_t tmp_bytes_read(const struct tmp_bytes *b, void *to, size_t size, off_t pos);
/* Writes as much as there is room for. */
ssize_t tmp_bytes_write(struct tmp_bytes *b, const void *from, size_t size, off_t pos);
int tmp_bytes_resize(struct tmp_bytes *b, off_t size);
int tmp_bytes_allocate(struct tmp_bytes *b, int mode, off_t offset, off_t size);
int tmp_bytes_map(struct tmp_bytes *b, struct map_source *out);

/* Brings `charged` up to date with what has been written through mappings. */
void tmp_bytes_recount(struct tmp_bytes *b);
