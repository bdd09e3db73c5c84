/* A first-in, first-out queue of bytes. Zeroed, it is empty, and an empty one holds no memory. */
#pragma once

#include "common/list.h"

struct stream_buffer {
	struct list chunks;
	uint64_t start; /* the position of its first byte in the whole stream */
	size_t size;
};

static inline uint64_t stream_buffer_end(const struct stream_buffer *b)
{
	return b->start + b->size;
}

/* Returns how many bytes it took: fewer than `size` only if memory ran out. */
size_t stream_buffer_append(struct stream_buffer *b, const void *data, size_t size);

/* Copies up to `size` bytes from `offset` on, leaves them queued, and returns their number. */
size_t stream_buffer_peek(const struct stream_buffer *b, size_t offset, void *out, size_t size);

/* The bytes from `offset` on that lie in one piece, which stay in place until they are dropped. */
size_t stream_buffer_piece(const struct stream_buffer *b, size_t offset, const void **data);

void stream_buffer_drop(struct stream_buffer *b, size_t size); /* from the front; at most all */

/* Hands bytes over until `to` holds at least `limit`, without copying any but small pieces. Returns
 * their number. */
size_t stream_buffer_move(struct stream_buffer *to, struct stream_buffer *from, size_t limit);

static inline void stream_buffer_clear(struct stream_buffer *b)
{
	stream_buffer_drop(b, b->size);
}
