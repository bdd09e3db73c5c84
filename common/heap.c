/* malloc behind a quota. */
#include "common/heap.h"

#include <malloc.h>
#include <stdlib.h>

enum { TRIM_BYTES_MIN = 16 << 20 };

struct quota heap_quota = { .limit = UINT64_MAX };
struct heap_annex heap_annex;
static uint64_t heap_peak; /* since heap_trim last acted */

static bool has_room(size_t size)
{
	return heap_quota.used <= heap_quota.limit && size <= heap_quota.limit - heap_quota.used;
}

bool heap_can_keep(size_t size)
{
	return has_room(size) && has_room(size + heap_quota.limit / 8);
}

bool heap_is_tight(void)
{
	return heap_quota.used > heap_quota.limit / 2;
}

static void *charged(void *block)
{
	heap_quota.used += malloc_usable_size(block);
	heap_peak = MAX(heap_peak, heap_quota.used);
	return block;
}

void *kalloc(size_t size)
{
	return has_room(size) ? charged(calloc(1, size ?: 1)) : NULL;
}

void *kalloc_array(size_t count, size_t size)
{
	size_t bytes;
	return __builtin_mul_overflow(count, size, &bytes) ? NULL : kalloc(bytes);
}

void *kalloc_raw(size_t size)
{
	return krealloc(NULL, size);
}

void *krealloc(void *old, size_t size)
{
	size_t old_size = malloc_usable_size(old);
	if (size > old_size && !has_room(size - old_size))
		return NULL;
	void *block = realloc(old, size ?: 1);
	if (block)
		quota_refund(&heap_quota, old_size);
	return charged(block);
}

void *kmemdup(const void *from, size_t size)
{
	void *copy = kalloc_raw(size);
	return copy && size ? memcpy(copy, from, size) : copy;
}

char *kstrndup(const char *from, size_t max)
{
	size_t length = max == SIZE_MAX ? strlen(from) : strnlen(from, max);
	char *copy = kalloc(length + 1);
	return copy ? memcpy(copy, from, length) : NULL;
}

void kfree(void *block)
{
	if ((uintptr_t)block - heap_annex.start < heap_annex.size) {
		heap_annex.free(block);
		return;
	}
	quota_refund(&heap_quota, malloc_usable_size(block));
	free(block);
}

void heap_trim(void)
{
	if (heap_peak < 2 * heap_quota.used + TRIM_BYTES_MIN)
		return;
	heap_peak = heap_quota.used;
	malloc_trim(0);
}
