/* Moves closed tmpfs files into one shared memfd and back, so that they need no host descriptor each. */
#include "fs/tmp/spill.h"

#include "common/heap.h"
#include "fs/overlay/overlay.h"
#include "fs/reclaim.h"
#include "fs/state.h"
#include "fs/tmp/node.h"

enum { CHUNK_BYTES = 128 << 10, FILES_PER_CALL = 4 };

/* A file takes its memory twice while it moves. Few larger ones fit in memory, so they can stay. */
enum { SPILL_BYTES_MAX = 64 << 20 };
/* Holes included. No place in the spill file is used twice. */
#define SPILL_SIZE_MAX (1LL << 40)

struct place {
	int fd;
	off_t at;
};

/* Copies `size` bytes, but for holes. It needs no kernel lock. */
static int copy_data(struct place from, struct place to, off_t size, char *chunk)
{
	for (off_t pos = 0; pos < size;) {
		off_t data = host_lseek(from.fd, from.at + pos, SEEK_DATA);
		if (data < 0)
			return data == -ENXIO ? 0 : -EIO;
		pos = data - from.at;
		if (pos >= size)
			break;
		off_t hole = host_lseek(from.fd, data, SEEK_HOLE);
		if (hole <= data)
			return -EIO;
		for (off_t end = MIN(hole - from.at, size); pos < end;) {
			ssize_t got =
				host_pread(from.fd, chunk, MIN(end - pos, CHUNK_BYTES), from.at + pos, 0);
			if (got <= 0 || host_pwrite(to.fd, chunk, got, to.at + pos, 0) != got)
				return -ENOSPC;
			pos += got;
		}
	}
	return 0;
}

static int copy_file(struct tmp_bytes *b, struct place from, struct place to, off_t size)
{
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	return chunk ? WHILE_BUSY(b, copy_data(from, to, size, chunk)) : -ENOMEM;
}

/* With a hole after the file, so that a search for its end stops there. */
static off_t span_of(const struct tmp_bytes *b)
{
	return (off_t)page_up(b->size) + PAGE_BYTES;
}

/* Returns a new place in the spill file, or 0. */
static off_t take_place(struct vfs *vfs, off_t span)
{
	struct storage *s = &vfs->storage;
	if (!s->spill.end) {
		s->spill.fd = descriptor_cache_new_memfd(&vfs->descriptors, true);
		if (s->spill.fd < 0)
			return 0;
		s->spill.end = PAGE_BYTES;
	}
	off_t at = s->spill.end;
	if (at > INT64_MAX - span || host_ftruncate(s->spill.fd, at + span))
		return 0;
	s->spill.end += span;
	return at;
}

/* If the file is opened meanwhile, nothing can change or map it: that waits while it is busy. */
static void spill(struct vfs *vfs, struct tmp_bytes *b)
{
	struct storage *s = &vfs->storage;
	tmp_bytes_recount(b);
	if (b->charged > MIN(SPILL_BYTES_MAX, storage_memory_room(s)) || b->size > SPILL_SIZE_MAX)
		return;
	off_t at = take_place(vfs, span_of(b));
	if (!at)
		return;
	int err = copy_file(b, (struct place){ b->memfd }, (struct place){ s->spill.fd, at }, b->size);
	if (err || b->inode->open_count) { /* a read may be using its memfd */
		reclaim_range(s->spill.fd, at, span_of(b));
		return;
	}
	descriptor_cache_free_memfd(&vfs->descriptors, b->memfd);
	list_remove(&b->closed_link);
	b->memfd = -1;
	b->spilled_at = at;
}

void spill_note_closed(struct inode *inode)
{
	bool in_memory = inode->ops->refresh == tmp_refresh || overlay_status_of(inode).copied;
	if (!S_ISREG(inode->mode) || !in_memory || inode->open_count || !inode->nlink)
		return;
	struct tmp_bytes *b = inode->data;
	if (b->memfd < 0)
		return;
	b->inode = inode;
	list_remove(&b->closed_link);
	list_append(&inode->fs->vfs->storage.spill.closed, &b->closed_link);
}

void spill_if_short(struct vfs *vfs)
{
	const struct descriptor_cache *cache = &vfs->descriptors;
	for (int tries = 0; tries < FILES_PER_CALL; tries++) {
		struct tmp_bytes *b = list_first(&vfs->storage.spill.closed, struct tmp_bytes, closed_link);
		if (!b || cache->open.used - cache->idle_count < cache->open.limit / 2)
			return;
		list_remove(&b->closed_link);
		AUTO(inode) inode = inode_get(b->inode);
		if (!inode->open_count && !b->busy) /* a mapping keeps its file open */
			spill(vfs, b);
	}
}

void spill_discard(struct tmp_bytes *b)
{
	reclaim_range(b->fs->vfs->storage.spill.fd, b->spilled_at, span_of(b));
	b->spilled_at = 0;
}

int spill_restore(struct tmp_bytes *b, off_t limit)
{
	struct vfs *vfs = b->fs->vfs;
	int fd = descriptor_cache_new_memfd(&vfs->descriptors, true);
	if (fd < 0)
		return fd;
	const struct place from = { vfs->storage.spill.fd, b->spilled_at };
	int err =
		host_ftruncate(fd, b->size) ?: copy_file(b, from, (struct place){ fd }, MIN(b->size, limit));
	if (err) {
		descriptor_cache_free_memfd(&vfs->descriptors, fd);
		return err;
	}
	spill_discard(b);
	b->memfd = fd;
	b->memfd_id = unique_id();
	return 0;
}
