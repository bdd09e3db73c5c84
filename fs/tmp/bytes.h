/* The contents of a file in memory: on the heap while it is small and unmapped, then in a memfd.
 * Whatever changes or maps a file may drop the kernel lock, to wait for slow work on it or to do some. */
#pragma once

#include "fs/inode.h"

/* A place in a host file, never at its start, that has the same bytes as a file. Zeroed, there is none. */
struct tmp_origin {
	int fd;
	uint64_t at;
	bool moved; /* see LAYER_MOVED */
};

struct tmp_bytes {
	struct filesystem *fs; /* whose limit it counts against */
	off_t size;
	uint64_t charged; /* whole pages */
	char *heap;
	size_t capacity;
	int memfd; /* or -1 */
	uint64_t memfd_id;
	struct list link; /* among those with a memfd, or spilled */
	off_t spilled_at; /* its place in the spill file, or 0: see fs/tmp/spill.h */
	struct list closed_link;
	struct inode *inode;	  /* borrowed, while `closed_link` is in its list */
	bool sparse;		  /* only the host knows which pages it has */
	struct tmp_origin origin; /* until it is changed */
	bool deferred;		  /* its bytes are only there, and take no memory */
	uint64_t stored;	  /* what they count against the disk meanwhile */
	bool changed;		  /* set by every change; whoever wants to know of the next one clears it */
	bool busy;		  /* the host is working on its memfd, and the kernel lock is dropped */
	struct wait_queue waiters;
};

static inline struct tmp_bytes tmp_bytes_empty(struct filesystem *fs)
{
	return (struct tmp_bytes){ .fs = fs, .memfd = -1 };
}

/* Evaluates a slow host call without the kernel lock. Other changes wait: the host would make them wait too,
 * but with the lock held. */
#define WHILE_BUSY(b, expression)                              \
	({                                                     \
		(b)->busy = true;                              \
		__auto_type busy_value = UNLOCKED(expression); \
		(b)->busy = false;                             \
		wait_wake(&(b)->waiters, 0);                   \
		busy_value;                                    \
	})

/* How many more bytes, in whole pages, both its own limit and the sandbox's allow. */
uint64_t tmp_fs_room(const struct filesystem *fs);

void tmp_bytes_free(struct tmp_bytes *b); /* keeps the kernel lock */

/* Sleeps until it is not busy. Call it before checks that must still hold when the change is made. */
void tmp_bytes_wait(struct tmp_bytes *b);

/* Gives an empty file the bytes at `origin`. `stored` is charged to the disk, even past its limit. */
void tmp_bytes_defer(struct tmp_bytes *b, struct tmp_origin origin, off_t size, uint64_t stored);
/* Brings deferred or spilled bytes back, but for holes, and drops those past `limit`. */
int tmp_bytes_fetch(struct tmp_bytes *b, off_t limit);

/* Fills an empty file with `size` bytes of the host's `fd`, but for holes. Returns how many of them the
 * host's file lacked, or a negative errno. */
off_t tmp_bytes_copy_from(struct tmp_bytes *b, int fd, off_t start, off_t size);

/* Drops the kernel lock for a large read, so the file must be open. */
ssize_t tmp_bytes_read(const struct tmp_bytes *b, void *to, size_t size, off_t pos);
/* Writes as much as there is room for. */
ssize_t tmp_bytes_write(struct tmp_bytes *b, const void *from, size_t size, off_t pos);
int tmp_bytes_resize(struct tmp_bytes *b, off_t size);
int tmp_bytes_allocate(struct tmp_bytes *b, int mode, off_t offset, off_t size);
int tmp_bytes_map(struct tmp_bytes *b, bool may_write, struct map_source *out);

/* Brings `charged` up to date with what has been written through mappings. */
void tmp_bytes_recount(struct tmp_bytes *b);
