/* Allocates slots of the arena, the memory that the sentry shares with stubs. Each stub maps only its own
 * slots. */
#include <linux/falloc.h>
#include <sys/mman.h>

#include "common/heap.h"
#include "platform/internal.h"

enum { WARM_SLOTS = 32 }; /* free ones that keep their pages */

int arena_open(struct arena *a, size_t slots)
{
	a->limit = MIN(slots, SLOT_COUNT);
	a->free = kalloc_raw(a->limit * sizeof *a->free);
	if (!a->free)
		return -ENOMEM;
	a->fd = host_memfd_create("sentry-arena");
	int err = a->fd < 0 ? a->fd : host_ftruncate(a->fd, ARENA_BYTES);
	if (err)
		return err;
	a->base = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, a->fd, 0);
	return a->base == MAP_FAILED ? -errno : 0;
}

int arena_take(struct arena *a)
{
	if (a->free_count)
		return a->free[--a->free_count];
	return a->fresh < a->limit ? (int)a->fresh++ : -EAGAIN;
}

void arena_give_back(struct arena *a, int slot)
{
	off_t offset = (off_t)slot_offset(slot);
	if (a->free_count < WARM_SLOTS ||
	    host_fallocate(a->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, SLOT_BYTES))
		memset(a->base + offset, 0, SLOT_BYTES);
	a->free[a->free_count++] = slot;
}
