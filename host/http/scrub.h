/* Replaces secrets in what a server sends. A replacement has the size of what it replaces, so that lengths
 * stay true in every format. */
#pragma once

#include "host/http/queue.h"

enum { GRAM_HASH_BITS = 16 };

/* The secrets to look for, in each of their spellings. Zeroed, there are none. */
struct needles {
	struct needle *list;
	size_t count, shortest, longest;
	uint8_t grams[(1 << GRAM_HASH_BITS) / 8]; /* a bit for every four bytes near the start of a needle */
	unsigned prefixes_shown;		  /* see scrub.c */
};

/* Adds a secret of at least four bytes as it is, percent-encoded, in JSON and in base64. All but short
 * ones are found in any letter case. */
void needles_add(struct needles *needles, const char *secret, const char *placeholder);
void needles_free(struct needles *needles);

/* For text that is all there. */
void scrub_whole(const struct needles *needles, char *text, size_t size);

/* For a stream. Zeroed but for its needles, it is at the start. */
struct scrubber {
	struct needles *needles; /* with NULL, all passes as it is */
	struct queue tail;	 /* what may be the start of a secret */
};

/* Appends to `out` what is known to be clean. */
void scrubber_feed(struct scrubber *s, const void *data, size_t size, struct queue *out);
/* At the end of a message: appends the rest, and starts again. */
void scrubber_flush(struct scrubber *s, struct queue *out);
