/* The host descriptors that files use. Those that nobody holds are a small cache. */
#pragma once

#include "base/loop.h"

struct descriptor_cache {
	struct quota open; /* memfds included */
	struct list idle;  /* oldest first */
	size_t idle_count;
	struct timer sweep;
};

/* Zeroed, it is closed. Unless it is held, `fd` is good only until two others have been opened. */
struct descriptor {
	bool open;
	int fd;
	int holders;
	uint64_t id; /* of the host file, which a reopening keeps */
	struct list idle_link;
};

/* Charges `open` for one more, closing an idle one if it must. */
bool descriptor_cache_reserve(struct descriptor_cache *cache);

/* From now on idle ones are soon closed: the host tells of no removal while the file is open. */
void descriptor_cache_be_brief(struct descriptor_cache *cache);

/* As host_openat, into a closed descriptor. Returns 0 or a negative errno. */
int descriptor_open(struct descriptor_cache *cache, struct descriptor *d, int dir, const char *name,
		    int flags, mode_t mode);
void descriptor_close(struct descriptor_cache *cache, struct descriptor *d); /* if it is open and not held */
/* From one that is open and not held to one that is closed. */
void descriptor_move(struct descriptor *to, struct descriptor *from);

void descriptor_hold(struct descriptor_cache *cache, struct descriptor *d);
void descriptor_release(struct descriptor_cache *cache, struct descriptor *d);
