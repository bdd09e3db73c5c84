/* The byte queue of a TCP socket's send and receive buffers, kept as a list of chunks. */
#include "net/stream_buffer.h"

#include "common/heap.h"

enum { CHUNK_MIN = 960, CHUNK_MAX = 64 * 1024 };

struct stream_chunk *stream_chunk_new(size_t capacity)
{
	struct stream_chunk *chunk = kalloc_raw(sizeof *chunk + capacity);
	if (chunk)
		*chunk = (struct stream_chunk){ .refs = 1, .capacity = capacity };
	return chunk;
}

void stream_chunk_put(struct stream_chunk *chunk)
{
	if (chunk && !--chunk->refs)
		kfree(chunk);
}

static size_t chunk_size(const struct stream_chunk *chunk)
{
	return chunk->tail - chunk->head;
}

static size_t room_in_last(const struct stream_buffer *b)
{
	const struct stream_chunk *last = list_last(&b->chunks, struct stream_chunk, link);
	return last && !last->adopted ? last->capacity - last->tail : 0;
}

/* Chunks double in size, so that many small writes make a short list. */
static bool add_chunk(struct stream_buffer *b, size_t wanted)
{
	const struct stream_chunk *last = list_last(&b->chunks, struct stream_chunk, link);
	size_t grown = last && !last->adopted ? MIN(2 * last->capacity, b->size) : 0;
	struct stream_chunk *chunk = stream_chunk_new(MIN(MAX(MAX(wanted, grown), CHUNK_MIN), CHUNK_MAX));
	if (chunk)
		list_append(&b->chunks, &chunk->link);
	return chunk;
}

size_t stream_buffer_append(struct stream_buffer *b, const void *data, size_t size)
{
	size_t done = 0;
	while (done < size && (room_in_last(b) || add_chunk(b, size - done))) {
		struct stream_chunk *last = list_last(&b->chunks, struct stream_chunk, link);
		size_t step = MIN(size - done, last->capacity - last->tail);
		memcpy(last->bytes + last->tail, (const char *)data + done, step);
		last->tail += step;
		b->size += step;
		done += step;
	}
	return done;
}

size_t stream_buffer_adopt(struct stream_buffer *b, struct stream_chunk *chunk, const void *data, size_t size)
{
	if (!chunk || chunk->adopted || !size || size < chunk->capacity / 2)
		return stream_buffer_append(b, data, size);
	size_t head = (uintptr_t)data - (uintptr_t)chunk->bytes;
	if (head >= chunk->capacity)
		return stream_buffer_append(b, data, size);
	chunk->refs++;
	chunk->adopted = true;
	chunk->head = head;
	chunk->tail = head + size;
	list_append(&b->chunks, &chunk->link);
	b->size += size;
	return size;
}

size_t stream_buffer_before_large(const struct stream_buffer *b, size_t limit)
{
	size_t size = 0;
	list_for_each(chunk, &b->chunks, struct stream_chunk, link) {
		if (size >= limit || chunk_size(chunk) >= STREAM_SHARE_MIN)
			break;
		size += chunk_size(chunk);
	}
	return MIN(size, limit);
}

struct stream_chunk *stream_buffer_hold_first(struct stream_buffer *b)
{
	struct stream_chunk *chunk = list_first(&b->chunks, struct stream_chunk, link);
	chunk->refs++;
	return chunk;
}

size_t stream_buffer_peek(const struct stream_buffer *b, size_t offset, void *out, size_t size)
{
	size_t done = 0;
	list_for_each(chunk, &b->chunks, struct stream_chunk, link) {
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
	const struct stream_chunk *chunk = list_first(&b->chunks, struct stream_chunk, link);
	for (; chunk && offset >= chunk_size(chunk); chunk = list_next(&b->chunks, chunk, link))
		offset -= chunk_size(chunk);
	*data = chunk ? chunk->bytes + chunk->head + offset : NULL;
	return chunk ? chunk_size(chunk) - offset : 0;
}

void stream_buffer_drop(struct stream_buffer *b, size_t size)
{
	list_for_each_safe(chunk, &b->chunks, struct stream_chunk, link) {
		size_t step = MIN(size, chunk_size(chunk));
		chunk->head += step;
		b->start += step;
		b->size -= step;
		size -= step;
		if (chunk_size(chunk))
			break;
		list_remove(&chunk->link);
		stream_chunk_put(chunk);
	}
}

size_t stream_buffer_move(struct stream_buffer *to, struct stream_buffer *from, size_t limit)
{
	size_t before = to->size;
	while (from->size && to->size < limit) {
		struct stream_chunk *chunk = list_first(&from->chunks, struct stream_chunk, link);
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
