/* The byte queue of a TCP socket's send and receive buffers, kept as a list of chunks. */
#include "net/stream_buffer.h"

#include "common/heap.h"

enum { CHUNK_MIN = 960, CHUNK_MAX = 64 * 1024 };

struct chunk {
	struct list link;
	size_t head, tail, capacity; /* the bytes from head to tail are queued */
	char bytes[];
};

static size_t chunk_size(const struct chunk *chunk)
{
	return chunk->tail - chunk->head;
}

static size_t room_in_last(const struct stream_buffer *b)
{
	const struct chunk *last = list_last(&b->chunks, struct chunk, link);
	return last ? last->capacity - last->tail : 0;
}

/* A chunk is as large as the queue, so that many small writes make a short list. */
static bool add_chunk(struct stream_buffer *b, size_t wanted)
{
	size_t capacity = MIN(MAX(MAX(wanted, b->size), CHUNK_MIN), CHUNK_MAX);
	struct chunk *chunk = kalloc_raw(sizeof *chunk + capacity);
	if (!chunk)
		return false;
	*chunk = (struct chunk){ .capacity = capacity };
	list_append(&b->chunks, &chunk->link);
	return true;
}

size_t stream_buffer_append(struct stream_buffer *b, const void *data, size_t size)
{
	size_t done = 0;
	while (done < size && (room_in_last(b) || add_chunk(b, size - done))) {
		struct chunk *last = list_last(&b->chunks, struct chunk, link);
		size_t step = MIN(size - done, last->capacity - last->tail);
		memcpy(last->bytes + last->tail, (const char *)data + done, step);
		last->tail += step;
		b->size += step;
		done += step;
	}
	return done;
}

size_t stream_buffer_peek(const struct stream_buffer *b, size_t offset, void *out, size_t size)
{
	size_t done = 0;
	list_for_each(chunk, &b->chunks, struct chunk, link) {
		if (done == size)
			break;
		size_t skipped = MIN(offset, chunk_size(chunk));
		size_t step = MIN(size - done, chunk_size(chunk) - skipped);
		memcpy((char *)out + done, chunk->bytes + chunk->head + skipped, step);
		offset -= skipped;
		done += step;
	}
	return done;
}

size_t stream_buffer_piece(const struct stream_buffer *b, size_t offset, const void **data)
{
	const struct chunk *chunk = list_first(&b->chunks, struct chunk, link);
	for (; chunk && offset >= chunk_size(chunk); chunk = list_next(&b->chunks, chunk, link))
		offset -= chunk_size(chunk);
	*data = chunk ? chunk->bytes + chunk->head + offset : NULL;
	return chunk ? chunk_size(chunk) - offset : 0;
}

void stream_buffer_drop(struct stream_buffer *b, size_t size)
{
	list_for_each_safe(chunk, &b->chunks, struct chunk, link) {
		size_t step = MIN(size, chunk_size(chunk));
		chunk->head += step;
		b->start += step;
		b->size -= step;
		size -= step;
		if (chunk_size(chunk))
			break;
		list_remove(&chunk->link);
		kfree(chunk);
	}
}

size_t stream_buffer_move(struct stream_buffer *to, struct stream_buffer *from, size_t limit)
{
	size_t before = to->size;
	while (from->size && to->size < limit) {
		struct chunk *chunk = list_first(&from->chunks, struct chunk, link);
		size_t size = chunk_size(chunk);
		if (size <= room_in_last(to)) {
			stream_buffer_drop(from, stream_buffer_append(to, chunk->bytes + chunk->head, size));
			continue;
		}
		list_remove(&chunk->link);
		from->start += size;
		from->size -= size;
		list_append(&to->chunks, &chunk->link);
		to->size += size;
	}
	return to->size - before;
}
