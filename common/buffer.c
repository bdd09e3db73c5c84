/* Growing buffers. */
#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/heap.h"

/* Makes room for `size` more bytes and the NUL. */
static bool reserve(struct buffer *b, size_t size)
{
	if (b->failed || size < b->capacity - b->size)
		return !b->failed;
	size_t capacity = MAX(b->size + size + 1, MAX(b->capacity * 2, 128));
	char *data = size < SIZE_MAX / 4 ? krealloc(b->data, capacity) : NULL;
	if (!data) {
		b->failed = true;
		return false;
	}
	b->data = data;
	b->capacity = capacity;
	return true;
}

void *buffer_extend(struct buffer *b, size_t size)
{
	if (!reserve(b, size))
		return NULL;
	void *added = memset(b->data + b->size, 0, size + 1);
	b->size += size;
	return added;
}

void buffer_append(struct buffer *b, const void *data, size_t size)
{
	void *added = buffer_extend(b, size);
	if (added && size)
		memcpy(added, data, size);
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
	for (size_t length = 0; reserve(b, length);) {
		va_list args;
		va_start(args, format);
		length = vsnprintf(b->data + b->size, b->capacity - b->size, format, args);
		va_end(args);
		if (length < b->capacity - b->size) {
			b->size += length;
			return;
		}
		b->data[b->size] = '\0';
	}
}

void buffer_free(struct buffer *b)
{
	kfree(b->data);
	*b = (struct buffer){ 0 };
}
