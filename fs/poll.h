/* Waiting for any of several files: the heart of poll and select. */
#pragma once

#include "fs/file.h"

struct poll_slot {
	struct file *file; /* NULL for a slot whose `got` the caller has settled */
	uint32_t want, got;
	struct wait_entry entry;
	struct caller *caller;
};

/* Sleeps until some slot has got something, and returns how many have: 0 at the deadline, or -EINTR. */
int poll_wait(struct caller *c, struct poll_slot *slots, size_t count, uint64_t deadline);
