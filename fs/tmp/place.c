/* Chooses between the heap, a memfd and the host's disk for a file's bytes, and moves them. */
#include "fs/tmp/place.h"

#include "common/protocol/layer.h"
#include "common/sparse.h"
#include "fs/state.h"
#include "fs/tmp/room.h"
#include "fs/tmp/spill.h"

enum { CHUNK_BYTES = 128 << 10 };

/* Up to this size a file stays on the heap while descriptors are scarce. */
enum { MODERATE_FILE_MAX = 16 << 20 };

/* It needs no kernel lock while the file is busy. */
static int copy_data(const struct tmp_bytes *b, off_t size, struct layer_place to, char *chunk)
{
	if (b->place == TMP_HEAP)
		return layer_store(&to, b->heap, size, 0);
	bool has_holes = b->sparse || b->place == TMP_DEFERRED;
	struct sparse_reader reader = { b->fd, b->at, size, has_holes ? 0 : size };
	ssize_t got;
	while ((got = sparse_read(&reader, chunk, CHUNK_BYTES)) > 0) {
		int err = layer_store(&to, chunk, got, reader.pos - got);
		if (err)
			return err;
	}
	return got || reader.pos < size ? -EIO : 0;
}

static char *chunk_for(const struct tmp_bytes *b, off_t size)
{
	return kalloc_raw(b->place == TMP_HEAP ? 0 : MIN(size, CHUNK_BYTES));
}

int tmp_bytes_store(const struct tmp_bytes *b, int fd, off_t at)
{
	AUTO_FREE char *chunk = chunk_for(b, b->filled);
	return chunk ? copy_data(b, b->filled, (struct layer_place){ fd, at }, chunk) : -ENOMEM;
}

int tmp_place_copy(struct tmp_bytes *b, off_t size, int fd, off_t at)
{
	if (!size)
		return 0;
	AUTO_FREE char *chunk = chunk_for(b, size);
	return chunk ? WHILE_BUSY(b, copy_data(b, size, (struct layer_place){ fd, at }, chunk)) : -ENOMEM;
}

void tmp_place_set(struct tmp_bytes *b, enum tmp_place place, int fd, off_t at, bool on_disk)
{
	struct vfs *vfs = b->fs->vfs;
	uint64_t charged = b->charged;
	tmp_bytes_set_charge(b, 0);
	if (b->place == TMP_OWN_FILE)
		descriptor_cache_free_unnamed(&vfs->descriptors, b->fd);
	if (b->place == TMP_SPILLED)
		spill_discard(b);
	vfs->storage.own_files += (place == TMP_OWN_FILE) - (b->place == TMP_OWN_FILE);
	kfree(steal(b->heap));
	list_remove(&b->closed_link);
	b->capacity = 0;
	b->reserved.start = b->reserved.end = 0;
	b->place = place;
	b->fd = fd;
	b->at = at;
	b->on_disk = on_disk;
	b->id = unique_id();
	tmp_bytes_set_charge(b, charged);
}

int tmp_host_file_new(struct vfs *vfs, bool on_disk, bool needed)
{
	int fd = descriptor_cache_new_unnamed(&vfs->descriptors, on_disk, needed);
	return fd < 0 ? -ENOSPC : fd;
}

static int move_to_own_file(struct tmp_bytes *b, bool on_disk, bool needed, off_t end)
{
	struct vfs *vfs = b->fs->vfs;
	off_t kept = MIN(b->filled, end);
	if (b->on_disk && !on_disk && MIN(b->charged, (uint64_t)kept) > tmp_memory_room(vfs))
		return -ENOSPC;
	int fd = MARKED_BUSY(b, tmp_host_file_new(vfs, on_disk, needed));
	if (fd < 0)
		return fd;
	int err = b->sparse || kept < b->size ? host_ftruncate(fd, b->size) : 0;
	err = err ?: tmp_place_copy(b, kept, fd, 0);
	if (err) {
		descriptor_cache_free_unnamed(&vfs->descriptors, fd);
		return err;
	}
	tmp_place_set(b, TMP_OWN_FILE, fd, 0, on_disk);
	b->sparse |= page_up(b->filled) < page_up(b->size);
	b->filled = b->size;
	return 0;
}

static char *resize_block(char *block, size_t capacity)
{
	return heap_quota.used + capacity < heap_quota.limit / 4 * 3 ? krealloc(block, capacity) : NULL;
}

static int restore_to_heap(struct tmp_bytes *b, off_t end)
{
	off_t kept = MIN(b->filled, end);
	AUTO_FREE char *heap = resize_block(NULL, end);
	if (!heap)
		return -ENOSPC;
	if (kept && WHILE_BUSY(b, host_pread(b->fd, heap, kept, b->at, 0)) != kept)
		return -EIO;
	tmp_place_set(b, TMP_HEAP, -1, 0, false);
	b->heap = steal(heap);
	b->capacity = end;
	b->filled = kept;
	return 0;
}

int tmp_place_grow_on_heap(struct tmp_bytes *b, size_t end)
{
	if (end <= b->capacity)
		return 0;
	size_t capacity = MAX(end, b->capacity * 2);
	char *heap = resize_block(b->heap, capacity);
	if (!heap)
		return -ENOSPC;
	b->heap = heap;
	b->capacity = capacity;
	return 0;
}

static bool belongs_on_disk(const struct tmp_bytes *b, enum tmp_need need, off_t end)
{
	if (!b->fs->uses_disk)
		return false;
	return need == NEED_LASTING_FILE || end > SMALL_FILE_MAX ||
	       tmp_memory_room(b->fs->vfs) < SMALL_FILE_MAX;
}

int tmp_place_prepare(struct tmp_bytes *b, enum tmp_need need, off_t end)
{
	if (b->place == TMP_OWN_FILE) {
		/* If the move fails, the file can still grow as far as memory allows. */
		if (!b->on_disk && !list_linked(&b->mapped_link) && belongs_on_disk(b, need, end))
			move_to_own_file(b, true, true, end);
		return 0;
	}
	bool on_disk = belongs_on_disk(b, need, end);
	bool fits = b->place == TMP_HEAP && (size_t)end <= b->capacity;
	if (fits && need == NEED_ANY_PLACE && !on_disk)
		return 0;
	bool needed = need != NEED_ANY_PLACE || b->sparse || end > MODERATE_FILE_MAX || heap_is_tight();
	if (on_disk && !move_to_own_file(b, true, needed, end))
		return 0;
	if (needed || end > SMALL_FILE_MAX) {
		int err = move_to_own_file(b, false, needed, end);
		if (!err || need != NEED_ANY_PLACE || b->sparse)
			return err;
	}
	if (b->place == TMP_SPILLED)
		return restore_to_heap(b, end);
	return tmp_place_grow_on_heap(b, end);
}
