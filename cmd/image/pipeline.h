/* Decompresses a layer and computes its two digests, each on a thread of its own, while the caller unpacks.
 */
#pragma once

#include "cmd/image/stream.h"

enum { PIPELINE_BLOCK_BYTES = 512 << 10 };

struct pipeline;

/* Returns NULL, with an error, if no thread can be started. */
struct pipeline *pipeline_start(struct extent input, bool digests_input);

/* Gives the next block of the decompressed bytes, which lasts until the next call. All but the last are full.
 * Returns its size, 0 at the end, or -1 with an error. */
ssize_t pipeline_next(struct pipeline *p, const char **bytes);

/* The caller frees them. Each is NULL unless it is of all the bytes. */
struct pipeline_digests {
	char *input, *output;
};

/* Stops the threads and frees it. Unless `at_once`, the input's digest is completed first. */
struct pipeline_digests pipeline_end(struct pipeline *p, bool at_once);
