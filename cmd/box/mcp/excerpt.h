/* The start and the end of output that may be too long for a model, kept in bounded memory. */
#pragma once

#include "common/buffer.h"

enum { EXCERPT_HALF_BYTES = 16 << 10 };

/* Zeroed, it is empty. */
struct excerpt {
	uint64_t start; /* where its first byte lies in a file, for the line that marks a cut */
	uint64_t total;
	size_t head_size, tail_size;
	char head[EXCERPT_HALF_BYTES], tail[EXCERPT_HALF_BYTES];
};

void excerpt_add(struct excerpt *e, struct reader bytes);
void excerpt_add_text(struct excerpt *e, const char *text);

/* Counts bytes of the middle that were never read. The head must be full. */
void excerpt_skip(struct excerpt *e, uint64_t size);

/* Appends it as UTF-8, with a line that says how much is cut. Any other byte becomes \xNN. */
void excerpt_print(const struct excerpt *e, struct buffer *out);
