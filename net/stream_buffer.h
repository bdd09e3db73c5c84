/* A first-in, first-out queue of bytes. Zeroed, it is empty, and an empty one holds no memory. */
#pragma once

#include "common/list.h"

/* The storage of a queue. Large transfers share a chunk with a queue, in place of copying its bytes. */
struct stream_chunk {
	struct list link;
	int refs;
	bool adopted;		     /* its maker may still be using the bytes after `tail` */
	size_t head, tail, capacity; /* the bytes from head to tail are queued */
	char bytes[];
};

enum { STREAM_SHARE_MIN = 8192 }; /* fewer bytes are quicker to copy */

struct stream_chunk *stream_chunk_new(size_t capacity); /* NULL means ENOMEM */
void stream_chunk_put(struct stream_chunk *chunk);
DEFINE_AUTO(stream_chunk);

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

/* The same for bytes that may lie in `chunk`, which may be NULL. If they fill half of it, the queue takes a
 * reference and copies nothing, and the caller may no longer change them. */
size_t stream_buffer_adopt(struct stream_buffer *b, struct stream_chunk *chunk, const void *data,
			   size_t size);

/* How many bytes come before the first piece of at least STREAM_SHARE_MIN, or `limit` if that is less. */
size_t stream_buffer_before_large(const struct stream_buffer *b, size_t limit);

/* A reference that keeps the first piece in place even after it is dropped. The queue is not empty. */
struct stream_chunk *stream_buffer_hold_first(struct stream_buffer *b);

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
