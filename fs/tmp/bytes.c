/* Reads, changes and maps the contents of a file of a tmpfs or an overlay. */
#include "fs/tmp/bytes.h"

#include <linux/falloc.h>

#include "common/sparse.h"
#include "fs/host/disk_usage.h"
#include "fs/reclaim.h"
#include "fs/state.h"
#include "fs/tmp/place.h"
#include "fs/tmp/room.h"

enum { FETCH_CHUNK_BYTES = 128 << 10 };

/* Even in memory, a read or write of this size is worth dropping the kernel lock for. */
enum { UNLOCKED_IO_BYTES = 128 << 10 };

void tmp_bytes_wait(struct tmp_bytes *b)
{
	while (b->busy)
		wait_uninterruptible(&b->waiters);
}

static void drop_data(struct tmp_bytes *b)
{
	tmp_bytes_set_charge(b, 0);
	tmp_place_set(b, TMP_HEAP, -1, 0, false);
	b->size = b->filled = 0;
	b->sparse = false;
}

void tmp_bytes_free(struct tmp_bytes *b)
{
	drop_data(b);
	b->fs->vfs->storage.named -= b->stored;
	list_remove(&b->mapped_link);
	*b = tmp_bytes_empty(b->fs);
}

void tmp_bytes_defer(struct tmp_bytes *b, struct tmp_origin origin, off_t size, uint64_t stored)
{
	if (size)
		tmp_place_set(b, TMP_DEFERRED, origin.fd, (off_t)origin.at, true);
	b->origin = origin;
	b->size = b->filled = size;
	b->stored = stored;
	b->fs->vfs->storage.named += stored;
}

static int write_all(struct tmp_bytes *b, const char *from, size_t size, off_t pos)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = tmp_bytes_write(b, from + done, size - done, pos + (off_t)done);
		if (put < 0)
			return (int)put;
		done += put;
	}
	return 0;
}

off_t tmp_bytes_copy_from(struct tmp_bytes *b, int fd, off_t start, off_t size)
{
	AUTO_FREE char *chunk = kalloc_raw(MIN(size, FETCH_CHUNK_BYTES));
	if (!chunk)
		return -ENOMEM;
	struct sparse_reader reader = { fd, start, size };
	ssize_t got;
	while ((got = UNLOCKED(sparse_read(&reader, chunk, FETCH_CHUNK_BYTES))) > 0) {
		int err = write_all(b, chunk, got, reader.pos - got);
		if (err)
			return err;
	}
	return got ?: tmp_bytes_resize(b, size) ?: size - reader.pos;
}

int tmp_bytes_fetch(struct tmp_bytes *b, off_t limit)
{
	tmp_bytes_wait(b);
	if (b->place != TMP_DEFERRED)
		return 0;
	struct storage *storage = &b->fs->vfs->storage;
	struct tmp_bytes copy = tmp_bytes_empty(b->fs);
	storage->named -= b->stored; /* the copy is charged in its place */
	off_t err = limit ? MARKED_BUSY(b, tmp_bytes_copy_from(&copy, b->fd, b->at, MIN(b->size, limit))) : 0;
	if (err) {
		storage->named += b->stored;
		tmp_bytes_free(&copy);
		return err < 0 ? (int)err : -EIO;
	}
	copy.origin = b->origin;
	copy.changed = b->changed;
	copy.waiters = b->waiters;
	*b = copy;
	return 0;
}

static void mark_changed(struct tmp_bytes *b)
{
	b->origin.at = 0;
	b->changed = true;
}

static bool is_slow(const struct tmp_bytes *b, size_t size)
{
	return b->on_disk || size >= UNLOCKED_IO_BYTES;
}

/* Reads below b->filled. Returns -EAGAIN if the bytes have moved meanwhile, which leaves garbage in `to`. */
static ssize_t read_filled(const struct tmp_bytes *b, void *to, size_t size, off_t pos)
{
	if (b->place == TMP_HEAP) {
		memcpy(to, b->heap + pos, size);
		return (ssize_t)size;
	}
	int fd = b->fd;
	off_t at = b->at + pos;
	uint64_t id = b->id;
	if (!is_slow(b, size))
		return host_pread(fd, to, size, at, 0);
	ssize_t got = UNLOCKED(host_pread(fd, to, size, at, 0));
	if (b->id != id)
		return -EAGAIN;
	return b->place != TMP_OWN_FILE && got != (ssize_t)size ? -EIO : got;
}

ssize_t tmp_bytes_read(const struct tmp_bytes *b, void *to, size_t size, off_t pos)
{
	while (pos < b->size) {
		size_t wanted = MIN(size, (uint64_t)(b->size - pos));
		size_t data = pos < b->filled ? MIN(wanted, (uint64_t)(b->filled - pos)) : 0;
		ssize_t got = data ? read_filled(b, to, data, pos) : 0;
		if (got == -EAGAIN)
			continue;
		if (got != (ssize_t)data)
			return got;
		memset((char *)to + data, 0, wanted - data);
		return (ssize_t)wanted;
	}
	return 0;
}

/* Where the pages that the file already has from `pos` on end. May drop the kernel lock. */
static uint64_t allocated_end(struct tmp_bytes *b, uint64_t pos)
{
	if (!b->sparse)
		return page_up(b->filled);
	uint64_t end = pos >= b->reserved.start && pos < b->reserved.end ? b->reserved.end : page_down(pos);
	off_t hole = WHILE_BUSY(b, host_lseek(b->fd, (off_t)end, SEEK_HOLE));
	end = hole < 0 ? end : page_up(hole);
	return end >= b->reserved.start ? MAX(end, b->reserved.end) : end;
}

/* How much of a write is sure to fit. May drop the kernel lock. */
static size_t size_that_fits(struct tmp_bytes *b, size_t size, uint64_t pos)
{
	if (tmp_fs_has_names(b->fs))
		disk_usage_find_room(&b->fs->vfs->storage, size + PAGE_BYTES);
	if (page_down(pos) + tmp_bytes_room(b) >= pos + size)
		return size;
	tmp_bytes_recount(b);
	uint64_t end = MAX(page_down(pos), allocated_end(b, pos));
	end += tmp_bytes_room(b);
	return end > pos ? MIN(size, end - pos) : 0;
}

/* Only one range is kept, so of two that lie apart the earlier is forgotten. */
static void note_reserved(struct tmp_bytes *b, uint64_t start, uint64_t end)
{
	bool joins = start <= b->reserved.end && end >= b->reserved.start;
	b->reserved.start = joins ? MIN(b->reserved.start, start) : start;
	b->reserved.end = joins ? MAX(b->reserved.end, end) : end;
}

static void note_freed(struct tmp_bytes *b, uint64_t start, uint64_t end)
{
	if (end <= b->reserved.start || start >= b->reserved.end)
		return;
	if (start <= b->reserved.start)
		b->reserved.start = MIN(end, b->reserved.end);
	else
		b->reserved.end = start;
}

/* Charges for what is about to be added without the kernel lock, or others could take the same room. */
static void charge_ahead(struct tmp_bytes *b, uint64_t size)
{
	tmp_bytes_set_charge(b, b->charged + MIN(page_up(size), tmp_bytes_room(b)));
}

static ssize_t write_in_place(struct tmp_bytes *b, const void *from, size_t size, off_t pos)
{
	if (b->place == TMP_HEAP) {
		if (pos > b->filled)
			memset(b->heap + b->filled, 0, pos - b->filled);
		memcpy(b->heap + pos, from, size);
		return (ssize_t)size;
	}
	if (!is_slow(b, size))
		return host_pwrite(b->fd, from, size, pos, 0);
	charge_ahead(b, size);
	return WHILE_BUSY(b, host_pwrite(b->fd, from, size, pos, 0));
}

static ssize_t write_prepared(struct tmp_bytes *b, const void *from, size_t size, off_t pos)
{
	mark_changed(b);
	ssize_t done = write_in_place(b, from, size, pos);
	if (done > 0) {
		b->filled = MAX(b->filled, pos + done);
		b->size = MAX(b->size, b->filled);
	}
	tmp_bytes_recount(b);
	return done;
}

ssize_t tmp_bytes_write(struct tmp_bytes *b, const void *from, size_t size, off_t pos)
{
	int err = tmp_bytes_fetch(b, INT64_MAX);
	if (err)
		return err;
	bool leaves_hole = page_down(pos) > page_up(b->filled);
	err = tmp_place_prepare(b, leaves_hole ? NEED_OWN_FILE : NEED_ANY_PLACE,
				MAX(b->filled, pos + (off_t)size));
	if (err)
		return err;
	size = size_that_fits(b, size, pos);
	if (!size)
		return tmp_bytes_refuse(b);
	b->sparse |= leaves_hole;
	return write_prepared(b, from, size, pos);
}

bool tmp_bytes_can_grow_on_heap(const struct tmp_bytes *b, off_t end)
{
	enum { SPARE_BYTES = 1 << 20 };
	return b->place == TMP_HEAP && !b->busy && b->filled == b->size && b->size < end &&
	       tmp_bytes_room(b) >= (uint64_t)end + SPARE_BYTES;
}

int tmp_bytes_write_on_heap(struct tmp_bytes *b, const void *from, size_t size, off_t pos)
{
	int err = b->place == TMP_HEAP && !b->busy ? tmp_place_grow_on_heap(b, pos + size) : -EIO;
	return err ?: (int)MIN(write_prepared(b, from, size, pos), 0);
}

static int resize_own_file(struct tmp_bytes *b, off_t size)
{
	/* Stores through mappings may have filled holes that are not charged yet. */
	bool frees_much = size <= b->size && MAX((uint64_t)b->size, b->charged) - size >= RECLAIM_SLOW_BYTES;
	int err = b->on_disk || frees_much ? WHILE_BUSY(b, host_ftruncate(b->fd, size))
					   : host_ftruncate(b->fd, size);
	if (err)
		return err;
	note_freed(b, page_up(size), UINT64_MAX);
	b->sparse = size && (b->sparse || page_up(size) > page_up(b->size));
	b->filled = size;
	return 0;
}

int tmp_bytes_resize(struct tmp_bytes *b, off_t size)
{
	int err = tmp_bytes_fetch(b, size);
	if (err)
		return err;
	mark_changed(b);
	if (!size && !list_linked(&b->mapped_link))
		drop_data(b);
	if (b->place == TMP_SPILLED && size < b->filled)
		err = tmp_place_prepare(b, NEED_ANY_PLACE, size);
	if (!err && b->place == TMP_OWN_FILE)
		err = resize_own_file(b, size);
	if (err)
		return err;
	b->size = size;
	b->filled = MIN(b->filled, size);
	tmp_bytes_recount(b);
	return 0;
}

int tmp_bytes_allocate(struct tmp_bytes *b, int mode, off_t offset, off_t size)
{
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;
	bool adds = !(mode & FALLOC_FL_PUNCH_HOLE);
	/* A move would lose the pages that have been set aside. */
	int err = tmp_bytes_fetch(b, INT64_MAX)
			  ?: tmp_place_prepare(b, adds ? NEED_LASTING_FILE : NEED_OWN_FILE, b->size);
	if (err)
		return err;
	if (adds && size_that_fits(b, size, offset) < (uint64_t)size)
		return tmp_bytes_refuse(b);
	mark_changed(b);
	b->sparse = true;
	if (adds)
		charge_ahead(b, size);
	err = WHILE_BUSY(b, host_fallocate(b->fd, mode, offset, size));
	if (!adds)
		note_freed(b, page_down(offset), page_up((uint64_t)offset + size));
	else if (!err)
		note_reserved(b, page_down(offset), page_up((uint64_t)offset + size));
	if (!err && !mode)
		b->size = b->filled = MAX(b->size, offset + size);
	tmp_bytes_recount(b);
	return err;
}

off_t tmp_bytes_search(struct tmp_bytes *b, off_t offset, int whence)
{
	tmp_bytes_wait(b);
	if (offset < 0 || offset >= b->size)
		return -ENXIO;
	off_t data_end = MIN((off_t)page_up(b->filled), b->size);
	if (offset >= data_end)
		return whence == SEEK_HOLE ? offset : -ENXIO;
	bool origin_has_holes = b->place == TMP_DEFERRED && b->stored < page_up(b->filled);
	if (!b->sparse && !origin_has_holes)
		return whence == SEEK_HOLE ? data_end : offset;
	off_t found = WHILE_BUSY(b, host_lseek(b->fd, b->at + offset, whence));
	if (found < 0)
		return found;
	if (found - b->at < data_end)
		return found - b->at;
	return whence == SEEK_HOLE ? data_end : -ENXIO;
}

static uint64_t host_mtime_ns(int fd)
{
	struct statx st;
	return host_statx(fd, "", &st) ? 0 : st.stx_mtime.tv_sec * NS_PER_SEC + st.stx_mtime.tv_nsec;
}

/* The host stamps its file when a store first touches a page. Before Linux 6.13 a second change within one
 * tick of the clock gets the same stamp. If that could hide a store, one is taken to have happened. */
static void watch_for_stores(struct tmp_bytes *b)
{
	b->may_store = true;
	b->host_mtime_ns = host_mtime_ns(b->fd);
	if (b->host_mtime_ns != clock_now(CLOCK_REALTIME_COARSE) || host_ftruncate(b->fd, b->size))
		return;
	uint64_t touched_ns = host_mtime_ns(b->fd);
	b->host_mtime_ns = touched_ns == b->host_mtime_ns ? 0 : touched_ns;
}

bool tmp_bytes_was_stored_to(struct tmp_bytes *b, struct timespec *when)
{
	if (!b->may_store)
		return false;
	uint64_t before_ns = b->host_mtime_ns;
	b->host_mtime_ns = host_mtime_ns(b->fd);
	*when = timespec_from_ns(b->host_mtime_ns);
	return b->host_mtime_ns != before_ns;
}

int tmp_bytes_map(struct tmp_bytes *b, bool may_write, bool may_grow, struct map_source *out)
{
	enum tmp_need need = may_write || may_grow ? NEED_LASTING_FILE : NEED_OWN_FILE;
	if (tmp_bytes_fetch(b, INT64_MAX) || tmp_place_prepare(b, need, b->size))
		return -ENOMEM;
	if (!list_linked(&b->mapped_link))
		list_append(&b->fs->vfs->storage.mapped, &b->mapped_link);
	if (may_write)
		mark_changed(b);
	if (may_write && !b->may_store && tmp_fs_has_names(b->fs))
		watch_for_stores(b);
	*out = (struct map_source){ b->fd, b->id };
	return 0;
}

void tmp_bytes_unmapped(struct tmp_bytes *b)
{
	b->may_store = false;
	list_remove(&b->mapped_link);
}
