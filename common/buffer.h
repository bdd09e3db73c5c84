/* Bytes that grow at the end, and bytes that are read from the front with their bounds checked. */
#pragma once

#include "common/types.h"

/* A zeroed buffer is empty. A failed append sets `failed` and turns later ones into nothing, so check
 * once at the end. Data that is not NULL is followed by a NUL. */
struct buffer {
	char *data;
	size_t size, capacity;
	bool failed;
};

void *buffer_extend(struct buffer *b, size_t size); /* appends zeroes, and returns them or NULL */
void buffer_append(struct buffer *b, const void *data, size_t size);
void buffer_printf(struct buffer *b, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_free(struct buffer *b);

/* `AUTO_BUFFER text = { 0 };` */
#define AUTO_BUFFER __attribute__((cleanup(buffer_free))) struct buffer

struct reader {
	const uint8_t *next;
	size_t left;
};

static inline struct reader reader_over(const void *data, size_t size)
{
	return (struct reader){ data, size };
}

/* Each takes `size` bytes, or returns false and takes none. */
static inline bool reader_slice(struct reader *r, size_t size, struct reader *out)
{
	if (size > r->left)
		return false;
	*out = reader_over(r->next, size);
	r->next += size;
	r->left -= size;
	return true;
}

static inline bool reader_skip(struct reader *r, size_t size)
{
	struct reader skipped;
	return reader_slice(r, size, &skipped);
}

static inline bool reader_copy(struct reader *r, void *out, size_t size)
{
	struct reader part;
	if (!reader_slice(r, size, &part))
		return false;
	if (size)
		memcpy(out, part.next, size);
	return true;
}
