/* The contents of a file of a tmpfs or an overlay. fs/tmp/place.h says where they are kept.
 * Whatever reads, changes or maps a file may drop the kernel lock, to wait for slow work on it or to do some.
 */
#pragma once

#include "fs/inode.h"

/* A place in a host file, never at its start, that has the same bytes as a file. Zeroed, there is none. */
struct tmp_origin {
	int fd;
	uint64_t at;
	bool moved;	  /* see LAYER_MOVED */
	bool in_snapshot; /* and not in a layer */
};

enum tmp_place {
	TMP_HEAP,
	TMP_OWN_FILE, /* a memfd, or an unnamed file on the host's disk */
	TMP_SPILLED,  /* part of a spill file: see fs/tmp/spill.h */
	TMP_DEFERRED, /* only at its origin */
};

struct tmp_bytes {
	struct filesystem *fs; /* whose limit it counts against */
	off_t size;
	off_t filled;	  /* how much of that its place holds; the rest is a hole */
	uint64_t charged; /* whole pages */
	struct {
		uint64_t start, end;
	} reserved; /* by fallocate. The host reports such pages as holes until they are written. */
	enum tmp_place place;
	int fd;	     /* unless it is on the heap */
	off_t at;    /* in that file */
	uint64_t id; /* a new one with each move */
	char *heap;
	size_t capacity;
	struct list closed_link; /* see fs/tmp/spill.h */
	struct inode *inode;	 /* borrowed, while `closed_link` is in a list */
	struct list
		mapped_link; /* linked from its first mapping until it is closed; meanwhile it cannot move */
	uint64_t host_mtime_ns;	  /* as it was last seen, if `may_store` */
	struct tmp_origin origin; /* until it is changed */
	uint64_t stored;	  /* what deferred bytes count against the disk */
	struct wait_queue waiters;
	bool on_disk;	/* it takes no memory */
	bool sparse;	/* only the host knows which pages it has */
	bool may_store; /* one of its mappings may change it */
	bool changed;	/* set by every change; whoever wants to know of the next one clears it */
	bool busy;	/* the host is working on it, and the kernel lock is dropped */
};

static inline struct tmp_bytes tmp_bytes_empty(struct filesystem *fs)
{
	return (struct tmp_bytes){ .fs = fs, .fd = -1 };
}

/* Evaluates something slow. Other changes wait: the host would make them wait too, but with the lock held. */
#define MARKED_BUSY(b, expression)                   \
	({                                           \
		(b)->busy = true;                    \
		__auto_type busy_value = expression; \
		(b)->busy = false;                   \
		wait_wake(&(b)->waiters, 0);         \
		busy_value;                          \
	})
/* The same for a host call, which runs without the kernel lock. */
#define WHILE_BUSY(b, expression) MARKED_BUSY(b, UNLOCKED(expression))

void tmp_bytes_free(struct tmp_bytes *b); /* keeps the kernel lock */

/* Sleeps until it is not busy. Call it before checks that must still hold when the change is made. */
void tmp_bytes_wait(struct tmp_bytes *b);

/* Gives an empty file the bytes at `origin`. `stored` is charged to the disk, even past its limit. */
void tmp_bytes_defer(struct tmp_bytes *b, struct tmp_origin origin, off_t size, uint64_t stored);
/* Copies deferred bytes from their origin, but for holes, and drops those past `limit`. */
int tmp_bytes_fetch(struct tmp_bytes *b, off_t limit);

/* Fills an empty file with `size` bytes of the host's `fd`, but for holes. Returns how many of them the
 * host's file lacked, or a negative errno. */
off_t tmp_bytes_copy_from(struct tmp_bytes *b, int fd, off_t start, off_t size);

/* Writes the data of a file that is not busy to the host's `fd`, from `at` on. It skips holes, also one at
 * the end. It keeps the kernel lock. */
int tmp_bytes_store(const struct tmp_bytes *b, int fd, off_t at);

ssize_t tmp_bytes_read(const struct tmp_bytes *b, void *to, size_t size, off_t pos);
/* Writes as much as there is room for. */
ssize_t tmp_bytes_write(struct tmp_bytes *b, const void *from, size_t size, off_t pos);
/* Whether it is on the heap, and can be written there up to `end` with room to spare. If so the second does
 * that, whatever the limits have since become. Both keep the kernel lock. */
bool tmp_bytes_can_grow_on_heap(const struct tmp_bytes *b, off_t end);
int tmp_bytes_write_on_heap(struct tmp_bytes *b, const void *from, size_t size, off_t pos);
int tmp_bytes_resize(struct tmp_bytes *b, off_t size);
int tmp_bytes_allocate(struct tmp_bytes *b, int mode, off_t offset, off_t size);
/* As lseek with SEEK_DATA or SEEK_HOLE. */
off_t tmp_bytes_search(struct tmp_bytes *b, off_t offset, int whence);

/* `may_grow`: somebody has the file open for writing. */
int tmp_bytes_map(struct tmp_bytes *b, bool may_write, bool may_grow, struct map_source *out);
/* Nobody has it open any longer, so it has no mappings. Keeps the kernel lock. */
void tmp_bytes_unmapped(struct tmp_bytes *b);
/* Whether a store through a mapping has changed it since the last call, and when. Keeps the kernel lock. */
bool tmp_bytes_was_stored_to(struct tmp_bytes *b, struct timespec *when);
