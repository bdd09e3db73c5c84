/* Allocates slots of the arena, the memory that the sentry shares with stubs. Each stub maps only its own
 * slots. */
#include <linux/falloc.h>
#include <sys/mman.h>

#include "common/heap.h"
#include "platform/internal.h"

enum { WARM_SLOTS = 32 }; /* free ones that keep their pages */

/* The whole arena would be too large for a caller's limits on address space and file size. */
static int map_chunk(struct arena *a, size_t chunk)
{
	const off_t size = (off_t)SLOTS_PER_CHUNK * SLOT_BYTES, offset = (off_t)chunk * size;
	int err = host_ftruncate(a->fd, offset + size);
	if (err)
		return err;
	char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, a->fd, offset);
	if (base == MAP_FAILED)
		return -errno;
	a->chunks[chunk] = base;
	return 0;
}

int arena_open(struct arena *a, size_t slots)
{
	a->limit = MIN(slots, SLOT_COUNT);
	a->free = kalloc_raw(a->limit * sizeof *a->free);
	if (!a->free)
		return -ENOMEM;
	a->fd = host_memfd_create("sentry-arena");
	return a->fd < 0 ? a->fd : map_chunk(a, 0);
}

int arena_take(struct arena *a)
{
	if (a->free_count)
		return a->free[--a->free_count];
	size_t chunk = a->fresh / SLOTS_PER_CHUNK;
	if (a->fresh >= a->limit || (!a->chunks[chunk] && map_chunk(a, chunk)))
		return -EAGAIN;
	return (int)a->fresh++;
}

void arena_wipe(struct arena *a, int slot, size_t kept)
{
	kept = page_up(kept);
	if (kept < SLOT_BYTES &&
	    host_fallocate(a->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			   (off_t)(slot_offset(slot) + kept), (off_t)(SLOT_BYTES - kept)))
		kept = SLOT_BYTES;
	memset(arena_slot(a, slot), 0, kept);
}

void arena_give_back(struct arena *a, int slot)
{
	arena_wipe(a, slot, a->free_count < WARM_SLOTS ? SLOT_LIBRARY_STACK : 0);
	a->free[a->free_count++] = slot;
}
