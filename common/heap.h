/* A heap with a limit. Every byte that the kernel allocates is charged to it, so no kind of object can bloat
 * the sentry; there the caller holds the kernel lock. Trusted code sets no limit. NULL means ENOMEM. */
#pragma once

#include "common/quota.h"

extern struct quota heap_quota; /* in bytes */

/* A range of addresses with an allocator of its own, to which kfree hands its blocks. They cannot be resized.
 */
extern struct heap_annex {
	uintptr_t start, size;
	void (*free)(void *block);
} heap_annex;

void *kalloc(size_t size); /* zeroed */
void *kalloc_array(size_t count, size_t size);
void *kalloc_raw(size_t size);		/* not zeroed: for a buffer that is about to be filled */
void *krealloc(void *old, size_t size); /* the new part is not zeroed; failure keeps `old` */
void *kmemdup(const void *from, size_t size);
char *kstrndup(const char *from, size_t max);
void kfree(void *block);

/* After a peak, gives the host back the free pages that lie between blocks: they count against the guest. */
void heap_trim(void);

/* What outlives its maker, like a file or a queued message, may not take the last eighth of the heap: it
 * takes that to start the process that removes it. */
bool heap_can_keep(size_t size);
/* Whether it is over half full. Then buffers that only buy speed stay small. */
bool heap_is_tight(void);

static inline void *kalloc_lasting(size_t size)
{
	return heap_can_keep(size) ? kalloc(size) : NULL;
}

static inline char *kstrdup(const char *from)
{
	return kstrndup(from, SIZE_MAX);
}

static inline void kfree_cleanup(void *variable)
{
	kfree(*(void **)variable);
}

/* `AUTO_FREE char *name = kstrdup(...)` frees it when it leaves scope. */
#define AUTO_FREE __attribute__((cleanup(kfree_cleanup)))
