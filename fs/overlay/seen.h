/* Which host files a guest has seen, and in what state it first saw each. A saved layer is compared with
 * that. The dentry cache forgets, so this table keeps two numbers for each path. */
#pragma once

#include "common/types.h"

struct sighting {
	uint64_t place, stamp;
};

/* Zeroed, it is empty. */
struct seen_files {
	struct sighting *slots;
	size_t count, capacity;
};

/* A place is a hash of a host path, and never 0. This gives that of the entry `name` of a directory. */
uint64_t place_below(uint64_t dir, const char *name);

/* Does nothing if the place has been seen before. Returns 0 or -ENOMEM. */
int seen_add(struct seen_files *seen, struct sighting sighting);

/* The first stamp, or 0 if the place has not been seen. */
uint64_t seen_stamp(const struct seen_files *seen, uint64_t place);

void seen_free(struct seen_files *seen);
