/* A slab allocator in a mapped, unnamed file on the host's disk. Blocks count against the disk. */
#include "fs/tmp/metadata.h"

#include <sys/mman.h>

#include "base/launcher.h"
#include "fs/state.h"
#include "fs/tmp/room.h"

/* Each slab holds blocks of one size, which is recorded at its start. */
enum { GRAIN_BYTES = 16, BLOCK_BYTES_MAX = 512, SLAB_BYTES = 32 << 10 };
enum { GROWTH_BYTES = 2 << 20, DISK_SHARE = 6 };
#define FILE_BYTES_MAX (16ULL << 30)

struct free_block {
	struct free_block *next;
};

/* Like the heap, it belongs to the sentry as a process. */
static struct {
	struct storage *storage; /* NULL until it has been asked for */
	int fd;
	char *start;	  /* NULL if it could not be had */
	size_t allocated; /* of the file */
	size_t carved;	  /* into slabs */
	struct free_block *free[BLOCK_BYTES_MAX / GRAIN_BYTES + 1];
} annex;

static void push(void *block, size_t size)
{
	struct free_block *freed = block;
	freed->next = annex.free[size / GRAIN_BYTES];
	annex.free[size / GRAIN_BYTES] = freed;
}

static void annex_free(void *block)
{
	size_t offset = (char *)block - annex.start;
	size_t size = *(size_t *)(annex.start + offset - offset % SLAB_BYTES);
	annex.storage->named -= size;
	push(block, size);
}

static void annex_open(struct storage *s)
{
	annex.storage = s;
	struct message m = { MESSAGE_DISK_FILE };
	if (launcher_ask_locked(&m) || !m.has_fd)
		return;
	size_t size = page_down(MIN(s->disk_limit / DISK_SHARE, FILE_BYTES_MAX));
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, m.fd, 0);
	if (start == MAP_FAILED) {
		message_close(&m);
		return;
	}
	annex.fd = m.fd;
	annex.start = start;
	heap_annex = (struct heap_annex){ (uintptr_t)start, size, annex_free };
}

/* The blocks are allocated beforehand, or a full disk would end the sentry with SIGBUS. */
static bool grow_file(void)
{
	if (host_fallocate(annex.fd, 0, (off_t)annex.allocated, GROWTH_BYTES))
		return false;
	madvise(annex.start, annex.allocated, MADV_DONTNEED); /* the host frees unmapped pages more readily */
	annex.allocated += GROWTH_BYTES;
	return true;
}

static bool add_slab(size_t size)
{
	if (annex.carved + SLAB_BYTES > heap_annex.size || (annex.carved == annex.allocated && !grow_file()))
		return false;
	char *slab = annex.start + annex.carved;
	annex.carved += SLAB_BYTES;
	*(size_t *)slab = size;
	for (size_t count = (SLAB_BYTES - GRAIN_BYTES) / size; count--;)
		push(slab + GRAIN_BYTES + count * size, size);
	return true;
}

static void *annex_alloc(struct storage *s, size_t size)
{
	if (!annex.storage)
		annex_open(s);
	if (!annex.start || size > storage_disk_room(s))
		return NULL;
	struct free_block **head = &annex.free[size / GRAIN_BYTES];
	if (!*head && !add_slab(size))
		return NULL;
	struct free_block *block = *head;
	*head = block->next;
	s->named += size;
	return memset(block, 0, size);
}

void *metadata_alloc(struct filesystem *fs, size_t size)
{
	/* By now spilling has taken most file data off the heap, and it is not yet tight. */
	bool heap_is_taken = heap_quota.used > heap_quota.limit / 16 * 7;
	void *block = NULL;
	if (heap_is_taken && size <= BLOCK_BYTES_MAX && tmp_fs_uses_disk(fs))
		block = annex_alloc(&fs->vfs->storage, align_up(size, GRAIN_BYTES));
	return block ?: kalloc(size);
}

void *metadata_copy(struct filesystem *fs, const void *from, size_t size)
{
	void *copy = metadata_alloc(fs, size);
	return copy ? memcpy(copy, from, size) : NULL;
}
