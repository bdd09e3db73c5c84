/* The out-of-order queue, where TCP input keeps bytes until the hole before them is filled. */
#pragma once

#include "common/buffer.h"
#include "common/quota.h"
#include "net/stream_buffer.h"

enum { REORDER_RUNS_MAX = 512 };

struct span {
	int64_t start, end;
};

/* Zeroed but for the quota, it is empty. */
struct reorder {
	struct quota *quota;
	struct list runs;   /* in the stream's order, and never touching */
	struct list recent; /* the same, by when they last grew */
	size_t count;
};

/* Keeps those of the bytes that it does not have. Returns how many those were, or -ENOBUFS. */
ssize_t reorder_add(struct reorder *reorder, int64_t at, struct reader bytes);

/* Moves to the end of `stream` what now follows on from it. */
void reorder_drain(struct reorder *reorder, struct stream_buffer *stream);

/* Gives up to `max` runs, the most recent first, and returns their number. */
size_t reorder_list(const struct reorder *reorder, struct span *out, size_t max);

void reorder_clear(struct reorder *reorder);
