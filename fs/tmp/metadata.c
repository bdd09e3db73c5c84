/* A slab allocator in a mapped, unnamed file on the host's disk. Blocks count against the disk. */
#include "fs/tmp/metadata.h"

#include <sys/mman.h>

#include "base/launcher.h"
#include "fs/state.h"

/* Each slab holds blocks of one size. It is as large as the host's largest unit of paging, so that dentries,
 * which every lookup passes, can stay in memory while the inodes beside them do not. */
enum { GRAIN_BYTES = 16, BLOCK_BYTES_MAX = 512, SLAB_BYTES = 2 << 20, SLABS_MAX = 8192 };

/* The file may take this share of the disk. Past this multiple of the memory for files, not even its dentries
 * would fit in memory, and every lookup would wait for the disk. */
enum { DISK_SHARE = 6, MEMORY_MULTIPLE = 3 };

struct free_block {
	struct free_block *next;
};

struct size_class {
	struct free_block *freed;
	char *fresh; /* the part of its last slab that has never been used */
	size_t fresh_bytes;
};

/* Like the heap, it belongs to the sentry as a process. */
static struct {
	struct storage *storage; /* NULL until it has been asked for */
	int fd;
	char *start; /* NULL if it could not be had */
	size_t slab_count;
	uint8_t grains[SLABS_MAX]; /* the size of each slab's blocks */
	struct size_class classes[BLOCK_BYTES_MAX / GRAIN_BYTES + 1];
} annex;

static void annex_free(void *block)
{
	size_t grains = annex.grains[((char *)block - annex.start) / SLAB_BYTES];
	struct free_block *freed = block;
	freed->next = annex.classes[grains].freed;
	annex.classes[grains].freed = freed;
	annex.storage->named -= grains * GRAIN_BYTES;
}

static void annex_open(struct storage *s)
{
	annex.storage = s;
	struct message m = { MESSAGE_DISK_FILE };
	if (launcher_ask_locked(&m) || !m.has_fd)
		return;
	uint64_t most = MIN(s->disk_limit / DISK_SHARE, s->memory_limit * MEMORY_MULTIPLE);
	size_t size = MIN(most / SLAB_BYTES, SLABS_MAX) * SLAB_BYTES;
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, m.fd, 0);
	if (start == MAP_FAILED) {
		message_close(&m);
		return;
	}
	annex.fd = m.fd;
	annex.start = start;
	heap_annex = (struct heap_annex){ (uintptr_t)start, size, annex_free };
}

/* Its blocks are allocated beforehand, or a full disk would end the sentry with SIGBUS. */
static bool add_slab(size_t grains)
{
	size_t offset = annex.slab_count * SLAB_BYTES;
	if (offset == heap_annex.size || host_fallocate(annex.fd, 0, (off_t)offset, SLAB_BYTES))
		return false;
	annex.grains[annex.slab_count++] = grains;
	annex.classes[grains].fresh = annex.start + offset;
	annex.classes[grains].fresh_bytes = SLAB_BYTES;
	return true;
}

static void *annex_alloc(struct storage *s, size_t size)
{
	if (!annex.storage)
		annex_open(s);
	if (!annex.start || size > storage_disk_room(s))
		return NULL;
	struct size_class *class = &annex.classes[size / GRAIN_BYTES];
	void *block = class->freed;
	if (block) {
		class->freed = class->freed->next;
	} else {
		if (class->fresh_bytes < size && !add_slab(size / GRAIN_BYTES))
			return NULL;
		block = class->fresh;
		class->fresh += size;
		class->fresh_bytes -= size;
	}
	s->named += size;
	return memset(block, 0, size);
}

void *metadata_alloc(struct filesystem *fs, size_t size)
{
	/* By now spilling has taken most file data off the heap, and it is not yet tight. */
	bool heap_is_taken = heap_quota.used > heap_quota.limit / 16 * 7;
	void *block = NULL;
	if (heap_is_taken && size <= BLOCK_BYTES_MAX && fs->uses_disk)
		block = annex_alloc(&fs->vfs->storage, align_up(size, GRAIN_BYTES));
	return block ?: kalloc(size);
}

void *metadata_copy(struct filesystem *fs, const void *from, size_t size)
{
	void *copy = metadata_alloc(fs, size);
	return copy ? memcpy(copy, from, size) : NULL;
}
