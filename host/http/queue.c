/* The byte queues of the HTTP helper. */
#include "host/http/queue.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CAPACITY_MIN = 1024 };

char *queue_reserve(struct queue *q, size_t size)
{
	if (q->failed)
		return NULL;
	if (q->storage && q->data - q->storage + q->size + size <= q->capacity)
		return q->data + q->size;
	size_t capacity = MAX(2 * q->size + size, CAPACITY_MIN);
	char *storage = capacity <= q->capacity ? q->storage : malloc(capacity);
	q->failed = !storage;
	if (!storage)
		return NULL;
	if (q->size)
		memmove(storage, q->data, q->size);
	if (storage != q->storage) {
		free(q->storage);
		q->capacity = capacity;
	}
	q->data = q->storage = storage;
	return q->data + q->size;
}

void queue_append(struct queue *q, const void *data, size_t size)
{
	char *room = size ? queue_reserve(q, size) : NULL;
	if (!room)
		return;
	memcpy(room, data, size);
	q->size += size;
}

void queue_printf(struct queue *q, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	size_t size = vsnprintf(NULL, 0, format, args);
	va_end(args);
	char *room = queue_reserve(q, size + 1);
	if (!room)
		return;
	va_start(args, format);
	q->size += vsnprintf(room, size + 1, format, args);
	va_end(args);
}

void queue_drop(struct queue *q, size_t size)
{
	q->size -= size;
	q->data = q->size ? q->data + size : q->storage;
}

size_t queue_take(struct queue *q, void *out, size_t size)
{
	size = MIN(size, q->size);
	if (size)
		memcpy(out, q->data, size);
	queue_drop(q, size);
	return size;
}

void queue_free(struct queue *q)
{
	free(q->storage);
	*q = (struct queue){ .failed = q->failed };
}

void queue_trim(struct queue *q)
{
	if (!q->size)
		queue_free(q);
}
