/* Moves closed files of a tmpfs or an overlay into a spill file, and frees their places there. */
#include "fs/tmp/spill.h"

#include "fs/overlay/overlay.h"
#include "fs/reclaim.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "fs/tmp/place.h"
#include "fs/tmp/room.h"

enum { FILES_PER_CALL = 16 };

/* A file takes its room twice while it moves. Few larger ones fit, so they can stay. */
enum { SPILL_BYTES_MAX = 64 << 20 };

/* Holes included. No place is used twice, so a new spill file is begun when one reaches this size. The old
 * one stays open. ext4 allows 16 times as much. */
#define SPILL_FILE_SIZE_MAX (1LL << 40)
enum { GROWTH_BYTES = 64 << 20 };

/* Places that are freed one after the other are given back to the host together, up to this size. */
enum { FREED_BYTES_MAX = 1 << 20 };

/* A sparse file has a hole after it, so that a search for the end of its data stops there. */
static off_t span_of(const struct tmp_bytes *b)
{
	return (off_t)page_up(b->filled) + (b->sparse ? PAGE_BYTES : 0);
}

static void give_back(struct spill_file *file)
{
	if (file->freed_size)
		reclaim_range(file->freed_fd, file->freed_at, file->freed_size);
	file->freed_size = 0;
}

static void free_place(struct spill_file *file, int fd, off_t at, off_t span)
{
	bool adjoins = at == file->freed_at + file->freed_size || at + span == file->freed_at;
	if (fd != file->freed_fd || !adjoins)
		give_back(file);
	file->freed_fd = fd;
	file->freed_at = file->freed_size ? MIN(file->freed_at, at) : at;
	file->freed_size += span;
	if (file->freed_size >= FREED_BYTES_MAX)
		give_back(file);
}

void spill_discard(const struct tmp_bytes *b)
{
	free_place(&b->fs->vfs->storage.spill[b->on_disk], b->fd, b->at, span_of(b));
}

static bool has_room(const struct spill_file *file, off_t span)
{
	return file->size && file->end + span <= SPILL_FILE_SIZE_MAX;
}

/* Returns a new place in the spill file, or a negative errno. May drop the kernel lock before it has one. */
static off_t take_place(struct vfs *vfs, bool on_disk, off_t span)
{
	struct spill_file *file = &vfs->storage.spill[on_disk];
	if (!has_room(file, span)) {
		int fd = tmp_host_file_new(vfs, on_disk, true);
		if (fd < 0)
			return fd;
		if (has_room(file, span)) { /* another task has made one meanwhile */
			descriptor_cache_free_unnamed(&vfs->descriptors, fd);
		} else {
			file->fd = fd;
			file->end = 0;
			file->size = 1;
		}
	}
	off_t at = file->end;
	if (at + span > file->size) {
		int err = host_ftruncate(file->fd, at + span + GROWTH_BYTES);
		if (err)
			return err;
		file->size = at + span + GROWTH_BYTES;
	}
	file->end += span;
	return at;
}

/* If the file is opened meanwhile, nothing can change or map it: that waits while it is busy. */
static void spill(struct vfs *vfs, struct tmp_bytes *b)
{
	bool on_disk = b->fs->uses_disk;
	uint64_t most = on_disk ? SPILL_BYTES_MAX : MIN(SPILL_BYTES_MAX, storage_memory_room(&vfs->storage));
	tmp_bytes_recount(b);
	if (b->charged > most || b->filled > SPILL_FILE_SIZE_MAX / 2)
		return;
	struct spill_file *file = &vfs->storage.spill[on_disk];
	off_t at = MARKED_BUSY(b, take_place(vfs, on_disk, span_of(b)));
	if (at < 0)
		return;
	int fd = file->fd;
	if (tmp_place_copy(b, b->filled, fd, at))
		free_place(file, fd, at, span_of(b));
	else
		tmp_place_set(b, TMP_SPILLED, fd, at, on_disk);
}

/* The list that a closed file waits in, or NULL if moving it would save nothing. */
static struct list *queue_for(const struct tmp_bytes *b)
{
	struct storage *s = &b->fs->vfs->storage;
	if (b->place == TMP_HEAP)
		return b->filled && b->fs->uses_disk ? &s->closed_on_heap : NULL;
	if (b->place != TMP_OWN_FILE)
		return NULL;
	bool is_small = !b->on_disk || b->charged <= SMALL_FILE_MAX;
	return is_small && b->fs->uses_disk ? &s->closed_small : &s->closed_others;
}

void spill_note_closed(struct inode *inode)
{
	bool has_bytes = inode->ops->refresh == tmp_refresh || overlay_status_of(inode).copied;
	if (!S_ISREG(inode->mode) || !has_bytes || inode->open_count)
		return;
	struct tmp_bytes *b = inode->data;
	if (list_linked(&b->mapped_link)) /* for the last time, count what was stored */
		tmp_refresh(NULL, inode);
	tmp_bytes_unmapped(b);
	struct list *queue = inode->nlink ? queue_for(b) : NULL;
	if (!queue)
		return;
	b->inode = inode;
	list_remove(&b->closed_link);
	list_append(queue, &b->closed_link);
}

static bool descriptors_are_short(const struct vfs *vfs)
{
	const struct descriptor_cache *cache = &vfs->descriptors;
	return cache->crowded || cache->open.used - cache->idle_count >= cache->open.limit / 2 ||
	       vfs->storage.own_files * HOST_FILE_OVERHEAD_BYTES > vfs->storage.memory_limit / 16;
}

/* Once the heap is half full, new files stop using it. Spilling begins well before that. */
static bool heap_is_short(const struct storage *s)
{
	return heap_quota.used > heap_quota.limit / 8 * 3 &&
	       s->in_memory - s->in_memfds > heap_quota.limit / 32;
}

/* The list from which a file should move now, or NULL. */
static struct list *most_pressing(struct vfs *vfs)
{
	struct storage *s = &vfs->storage;
	bool memory_is_short = s->in_memory > s->memory_limit / 4;
	/* A small file on the disk moves while the host still has it in its cache. Later, it would be written
	 * out, read back and written again. */
	bool cache_is_short = s->own_files * SMALL_FILE_MAX > s->memory_limit / 4;
	if (!list_empty(&s->closed_small) &&
	    (memory_is_short || cache_is_short || descriptors_are_short(vfs)))
		return &s->closed_small;
	if (!list_empty(&s->closed_others) && descriptors_are_short(vfs))
		return &s->closed_others;
	if (!list_empty(&s->closed_on_heap) && (memory_is_short || heap_is_short(s)))
		return &s->closed_on_heap;
	return NULL;
}

void spill_if_short(struct vfs *vfs)
{
	for (int tries = 0; tries < FILES_PER_CALL; tries++) {
		struct list *queue = most_pressing(vfs);
		if (!queue)
			return;
		struct tmp_bytes *b = list_first(queue, struct tmp_bytes, closed_link);
		list_remove(&b->closed_link);
		AUTO(inode) inode = inode_get(b->inode);
		if (!inode->open_count && !b->busy) /* a mapping keeps its file open */
			spill(vfs, b);
	}
}
