/* File data in memory, and its accounting. */
#include "fs/tmp/bytes.h"

#include <linux/falloc.h>

#include "base/limits.h"
#include "common/heap.h"
#include "fs/host/disk_usage.h"
#include "fs/reclaim.h"
#include "fs/state.h"
#include "fs/tmp/spill.h"

enum { HEAP_FILE_MAX = 256 << 10, FETCH_CHUNK_BYTES = 128 << 10, MEMFD_OVERHEAD_BYTES = 2048 };

/* Up to this size a file stays on the heap while descriptors are scarce. */
enum { MODERATE_FILE_MAX = 16 << 20 };

/* A read or write of this size is worth dropping the kernel lock for. */
enum { UNLOCKED_IO_BYTES = 128 << 10 };

void tmp_bytes_wait(struct tmp_bytes *b)
{
	while (b->busy)
		wait_uninterruptible(&b->waiters);
}

static uint64_t quota_room(const struct quota *q)
{
	return q->limit > q->used ? q->limit - q->used : 0;
}

/* The others are shared memory and memfds. */
static bool has_names(const struct filesystem *fs)
{
	return fs != fs->vfs->internal[INTERNAL_TMP].mount->fs;
}

/* What describes files takes memory too, here and in the host. With that, they may have a sixth more. */
static uint64_t memory_room(const struct vfs *vfs)
{
	const struct storage *s = &vfs->storage;
	struct quota all = { s->in_memory + heap_quota.used +
				     vfs->descriptors.open.used * MEMFD_OVERHEAD_BYTES,
			     s->memory_limit + s->memory_limit / 6 };
	return MIN(storage_memory_room(s), quota_room(&all));
}

static uint64_t sandbox_room(const struct filesystem *fs)
{
	const struct storage *s = &fs->vfs->storage;
	return MIN(memory_room(fs->vfs), has_names(fs) ? storage_disk_room(s) : UINT64_MAX);
}

uint64_t tmp_fs_room(const struct filesystem *fs)
{
	return page_down(MIN(quota_room(&fs->bytes), sandbox_room(fs)));
}

/* A size that the guest chose at mount is no limit of the user's. */
static int refuse_for_room(const struct filesystem *fs)
{
	if (sandbox_room(fs) <= quota_room(&fs->bytes))
		limit_hit(LIMIT_DISK);
	return -ENOSPC;
}

/* Records a fact, so it may pass the limits. */
static void set_charge(struct tmp_bytes *b, uint64_t bytes)
{
	b->fs->bytes.used += bytes - b->charged;
	b->fs->vfs->storage.in_memory += bytes - b->charged;
	if (bytes != b->charged && has_names(b->fs))
		b->fs->vfs->storage.named += bytes - b->charged;
	b->charged = bytes;
}

void tmp_bytes_recount(struct tmp_bytes *b)
{
	struct statx st;
	if (b->busy || b->spilled_at)
		return;
	if (!b->sparse)
		set_charge(b, b->deferred ? 0 : page_up(b->size));
	else if (!host_statx(b->memfd, "", &st))
		set_charge(b, st.stx_blocks * S_BLKSIZE);
}

void tmp_bytes_free(struct tmp_bytes *b)
{
	set_charge(b, 0);
	b->fs->vfs->storage.named -= b->stored;
	kfree(b->heap);
	if (b->memfd >= 0)
		descriptor_cache_free_memfd(&b->fs->vfs->descriptors, b->memfd);
	if (b->spilled_at)
		spill_discard(b);
	list_remove(&b->link);
	list_remove(&b->closed_link);
	*b = tmp_bytes_empty(b->fs);
}

static int move_to_memfd(struct tmp_bytes *b, bool needed)
{
	if (b->memfd >= 0)
		return 0;
	struct descriptor_cache *cache = &b->fs->vfs->descriptors;
	int fd = descriptor_cache_new_memfd(cache, needed);
	if (fd < 0)
		return fd;
	if (b->size && host_pwrite(fd, b->heap, b->size, 0, 0) != b->size) {
		descriptor_cache_free_memfd(cache, fd);
		return -ENOSPC;
	}
	kfree(steal(b->heap));
	b->capacity = 0;
	b->memfd = fd;
	list_append(&b->fs->vfs->storage.memfds, &b->link);
	b->memfd_id = unique_id();
	return 0;
}

static int make_sparse(struct tmp_bytes *b)
{
	int err = move_to_memfd(b, true);
	b->sparse = !err;
	return err;
}

/* Makes a place for `size` bytes. With no descriptor to spare, even a large file stays on the heap. */
static int reserve(struct tmp_bytes *b, uint64_t size)
{
	if (b->memfd >= 0 || size <= b->capacity)
		return 0;
	bool needs_memfd = size > MODERATE_FILE_MAX || heap_is_tight();
	if ((needs_memfd || size > HEAP_FILE_MAX) && !move_to_memfd(b, needs_memfd))
		return 0;
	size_t capacity = MAX(size, b->capacity * 2);
	char *heap =
		heap_quota.used + capacity < heap_quota.limit / 4 * 3 ? krealloc(b->heap, capacity) : NULL;
	if (!heap)
		return -ENOSPC;
	b->heap = heap;
	b->capacity = capacity;
	return 0;
}

void tmp_bytes_defer(struct tmp_bytes *b, struct tmp_origin origin, off_t size, uint64_t stored)
{
	b->origin = origin;
	b->size = size;
	b->deferred = size;
	b->stored = stored;
	b->fs->vfs->storage.named += stored;
}

off_t tmp_bytes_copy_from(struct tmp_bytes *b, int fd, off_t start, off_t size)
{
	AUTO_FREE char *chunk = kalloc_raw(MIN(size, FETCH_CHUNK_BYTES));
	if (!chunk)
		return -ENOMEM;
	for (off_t pos = 0; pos < size;) {
		off_t data = host_lseek(fd, start + pos, SEEK_DATA);
		pos = data == -ENXIO ? size : MAX(pos, data - start);
		if (pos >= size)
			break;
		off_t hole = host_lseek(fd, start + pos, SEEK_HOLE);
		off_t end = hole > start + pos ? MIN(hole - start, size) : size;
		while (pos < end) {
			ssize_t got = UNLOCKED(
				host_pread(fd, chunk, MIN(end - pos, FETCH_CHUNK_BYTES), start + pos, 0));
			if (!got)
				return tmp_bytes_resize(b, size) ?: size - pos;
			ssize_t put = got < 0 ? got : tmp_bytes_write(b, chunk, got, pos);
			if (put < 0)
				return put;
			pos += put;
		}
	}
	return tmp_bytes_resize(b, size);
}

int tmp_bytes_fetch(struct tmp_bytes *b, off_t limit)
{
	tmp_bytes_wait(b);
	if (b->spilled_at)
		return spill_restore(b, limit);
	if (!b->deferred)
		return 0;
	struct storage *storage = &b->fs->vfs->storage;
	struct tmp_bytes copy = tmp_bytes_empty(b->fs);
	storage->named -= b->stored; /* the copy is charged in its place */
	b->busy = true;
	off_t err = limit ? tmp_bytes_copy_from(&copy, b->origin.fd, (off_t)b->origin.at, MIN(b->size, limit))
			  : 0;
	b->busy = false;
	wait_wake(&b->waiters, 0);
	if (err) {
		storage->named += b->stored;
		tmp_bytes_free(&copy);
		return err < 0 ? (int)err : -EIO;
	}
	list_remove(&copy.link);
	copy.origin = b->origin;
	copy.changed = b->changed;
	copy.waiters = b->waiters;
	*b = copy;
	if (b->memfd >= 0)
		list_append(&storage->memfds, &b->link);
	return 0;
}

static void mark_changed(struct tmp_bytes *b)
{
	b->origin.at = 0;
	b->changed = true;
}

static int prepare_change(struct tmp_bytes *b, off_t limit)
{
	int err = tmp_bytes_fetch(b, limit);
	if (err)
		return err;
	mark_changed(b);
	return 0;
}

ssize_t tmp_bytes_read(const struct tmp_bytes *b, void *to, size_t size, off_t pos)
{
	if (pos >= b->size)
		return 0;
	size = MIN(size, (uint64_t)(b->size - pos));
	if (b->deferred)
		return host_pread(b->origin.fd, to, size, (off_t)b->origin.at + pos, 0) == (ssize_t)size
			       ? (ssize_t)size
			       : -EIO;
	if (b->spilled_at) /* with the lock, or its place could be freed meanwhile */
		return host_pread(b->fs->vfs->storage.spill.fd, to, size, b->spilled_at + pos, 0);
	int fd = b->memfd;
	if (fd >= 0 && size >= UNLOCKED_IO_BYTES)
		return UNLOCKED(host_pread(fd, to, size, pos, 0));
	if (fd >= 0)
		return host_pread(fd, to, size, pos, 0);
	memcpy(to, b->heap + pos, size);
	return size;
}

/* How much of a write is sure to fit. */
static size_t size_that_fits(const struct tmp_bytes *b, size_t size, uint64_t pos)
{
	if (has_names(b->fs))
		disk_usage_find_room(&b->fs->vfs->storage, size + PAGE_BYTES);
	bool full = b->charged >= page_up(b->size); /* any more is what fallocate has set aside */
	uint64_t end = MAX(page_down(pos), full ? b->charged : 0) + tmp_fs_room(b->fs);
	return end > pos ? MIN(size, end - pos) : 0;
}

/* Charges for what is about to be added without the kernel lock, or others could take the same room. */
static void charge_ahead(struct tmp_bytes *b, uint64_t size)
{
	set_charge(b, b->charged + MIN(page_up(size), tmp_fs_room(b->fs)));
}

static ssize_t write_memfd(struct tmp_bytes *b, const void *from, size_t size, off_t pos)
{
	if (size < UNLOCKED_IO_BYTES)
		return host_pwrite(b->memfd, from, size, pos, 0);
	charge_ahead(b, size);
	return WHILE_BUSY(b, host_pwrite(b->memfd, from, size, pos, 0));
}

ssize_t tmp_bytes_write(struct tmp_bytes *b, const void *from, size_t size, off_t pos)
{
	int err = tmp_bytes_fetch(b, INT64_MAX);
	if (err)
		return err;
	size = size_that_fits(b, size, pos);
	if (!size)
		return refuse_for_room(b->fs);
	mark_changed(b);
	err = page_down(pos) > page_up(b->size) ? make_sparse(b) : reserve(b, pos + size);
	if (err)
		return err;
	ssize_t done = size;
	if (b->memfd >= 0) {
		done = write_memfd(b, from, size, pos);
	} else {
		if (pos > b->size)
			memset(b->heap + b->size, 0, pos - b->size);
		memcpy(b->heap + pos, from, size);
	}
	if (done > 0)
		b->size = MAX(b->size, pos + done);
	tmp_bytes_recount(b);
	return done;
}

static int resize_memfd(struct tmp_bytes *b, off_t size)
{
	/* Stores through mappings may have filled holes that are not charged yet. */
	bool slow = size <= b->size && MAX((uint64_t)b->size, b->charged) - size >= RECLAIM_SLOW_BYTES;
	return slow ? WHILE_BUSY(b, host_ftruncate(b->memfd, size)) : host_ftruncate(b->memfd, size);
}

int tmp_bytes_resize(struct tmp_bytes *b, off_t size)
{
	int err = prepare_change(b, size);
	if (!err)
		err = page_up(size) > page_up(b->size) ? make_sparse(b) : reserve(b, size);
	if (!err && b->memfd >= 0)
		err = resize_memfd(b, size);
	if (err)
		return err;
	if (b->memfd < 0 && size > b->size)
		memset(b->heap + b->size, 0, size - b->size);
	if (!size) {
		kfree(steal(b->heap));
		b->capacity = 0;
		b->sparse = false;
	}
	b->size = size;
	tmp_bytes_recount(b);
	return 0;
}

int tmp_bytes_allocate(struct tmp_bytes *b, int mode, off_t offset, off_t size)
{
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;
	int err = prepare_change(b, INT64_MAX);
	if (err)
		return err;
	bool adds = !(mode & FALLOC_FL_PUNCH_HOLE);
	if (adds && size_that_fits(b, size, offset) < (uint64_t)size)
		return refuse_for_room(b->fs);
	err = make_sparse(b);
	if (err)
		return err;
	if (adds)
		charge_ahead(b, size);
	err = WHILE_BUSY(b, host_fallocate(b->memfd, mode, offset, size));
	if (!err && !mode)
		b->size = MAX(b->size, offset + size);
	tmp_bytes_recount(b);
	return err;
}

int tmp_bytes_map(struct tmp_bytes *b, bool may_write, struct map_source *out)
{
	if ((may_write ? prepare_change : tmp_bytes_fetch)(b, INT64_MAX) || move_to_memfd(b, true))
		return -ENOMEM;
	*out = (struct map_source){ b->memfd, b->memfd_id };
	return 0;
}
