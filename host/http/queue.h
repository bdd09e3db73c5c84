/* Bytes that are added at the end and taken from the front. */
#pragma once

#include "common/types.h"

/* Zeroed, it is empty. When memory runs out it sets `failed` and takes nothing more, so check once at the
 * end. */
struct queue {
	char *storage, *data;
	size_t size, capacity;
	bool failed;
};

/* Room for this much after the end, or NULL. Add to `size` what has been put there. */
char *queue_reserve(struct queue *q, size_t size);
void queue_append(struct queue *q, const void *data, size_t size);
void queue_printf(struct queue *q, const char *format, ...) __attribute__((format(printf, 2, 3)));

void queue_drop(struct queue *q, size_t size);
size_t queue_take(struct queue *q, void *out, size_t size); /* returns how many there were */

void queue_free(struct queue *q); /* it is then empty, but still `failed` */
void queue_trim(struct queue *q); /* frees it if it is empty */

#define AUTO_QUEUE __attribute__((cleanup(queue_free))) struct queue
