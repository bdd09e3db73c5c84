/* The host descriptors that files use. Those that nobody holds are a small cache. */
#pragma once

#include "common/loop.h"
#include "common/quota.h"

struct descriptor_cache {
	/* Unnamed files included. The platform and the network draw on the same table, so the limit is one on
	 * the descriptors' numbers: the host gives out the lowest that is free. */
	struct quota open;
	struct list idle; /* oldest first */
	size_t idle_count;
	struct list evictable; /* of struct file, the longest unused first: see fs/host/fd_eviction.h */
	size_t evictable_count;
	bool crowded;	    /* the last unnamed file got a high number, and none has been freed since */
	bool limit_reached; /* the limit has been reached at some time */
	struct timer sweep;
};

/* Zeroed, it is closed. Unless it is held, `fd` is good only until two others have been opened. */
struct descriptor {
	bool open;
	bool large; /* its file is, so the last close may take long */
	int fd;
	int holders;
	uint64_t id; /* of the host file, which a reopening keeps */
	struct list idle_link;
};

/* Returns a new memfd or an unnamed file on the host's disk, or a negative errno. One that is not `needed` is
 * given only while descriptors are plentiful. Asking for one on the disk drops the kernel lock. */
int descriptor_cache_new_unnamed(struct descriptor_cache *cache, bool on_disk, bool needed);
void descriptor_cache_free_unnamed(struct descriptor_cache *cache, int fd);

/* Closes what it can until so many descriptors are left for the rest of the sentry. */
void descriptor_cache_leave(struct descriptor_cache *cache, size_t count);

/* From now on idle ones are soon closed: the host tells of no removal while the file is open. */
void descriptor_cache_expire_idle(struct descriptor_cache *cache);

/* As host_openat, into a closed descriptor. Returns 0 or a negative errno. */
int descriptor_open(struct descriptor_cache *cache, struct descriptor *d, int dir, const char *name,
		    int flags, mode_t mode);
/* The same for `fd`, which it takes. */
void descriptor_adopt(struct descriptor_cache *cache, struct descriptor *d, int fd);
void descriptor_close(struct descriptor_cache *cache, struct descriptor *d); /* if it is open and not held */
/* From one that is open and not held to one that is closed. */
void descriptor_move(struct descriptor *to, struct descriptor *from);

void descriptor_hold(struct descriptor_cache *cache, struct descriptor *d);
void descriptor_release(struct descriptor_cache *cache, struct descriptor *d);
