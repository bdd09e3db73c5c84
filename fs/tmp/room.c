/* Charges the files of a tmpfs or an overlay to their file system, the disk and the memory. */
#include "fs/tmp/room.h"

#include "base/limits.h"
#include "fs/state.h"

bool tmp_fs_has_names(const struct filesystem *fs)
{
	return fs != fs->vfs->internal[INTERNAL_TMP].mount->fs;
}

static uint64_t quota_room(const struct quota *q)
{
	return q->limit > q->used ? q->limit - q->used : 0;
}

/* What describes files takes memory too, here and in the host. With that, they may have a sixth more. */
uint64_t tmp_memory_room(const struct vfs *vfs)
{
	const struct storage *s = &vfs->storage;
	struct quota all = { s->in_memory + heap_quota.used +
				     vfs->descriptors.open.used * HOST_FILE_OVERHEAD_BYTES,
			     s->memory_limit + s->memory_limit / 6 };
	return MIN(storage_memory_room(s), quota_room(&all));
}

static uint64_t sandbox_room(const struct filesystem *fs, bool on_disk)
{
	uint64_t disk = tmp_fs_has_names(fs) ? storage_disk_room(&fs->vfs->storage) : UINT64_MAX;
	return on_disk ? disk : MIN(disk, tmp_memory_room(fs->vfs));
}

uint64_t tmp_fs_room(const struct filesystem *fs)
{
	return page_down(MIN(quota_room(&fs->bytes), sandbox_room(fs, fs->uses_disk)));
}

uint64_t tmp_bytes_room(const struct tmp_bytes *b)
{
	return page_down(MIN(quota_room(&b->fs->bytes), sandbox_room(b->fs, b->on_disk)));
}

/* A size that the guest chose at mount is no limit of the user's. */
int tmp_bytes_refuse(const struct tmp_bytes *b)
{
	uint64_t room = sandbox_room(b->fs, b->on_disk);
	if (room <= quota_room(&b->fs->bytes))
		limit_hit_disk(room < sandbox_room(b->fs, true));
	return -ENOSPC;
}

void tmp_bytes_set_charge(struct tmp_bytes *b, uint64_t bytes)
{
	struct storage *s = &b->fs->vfs->storage;
	uint64_t growth = bytes - b->charged;
	if (!growth)
		return;
	b->charged = bytes;
	b->fs->bytes.used += growth;
	if (tmp_fs_has_names(b->fs))
		s->named += growth;
	if (!b->on_disk)
		s->in_memory += growth;
	if (!b->on_disk && b->place != TMP_HEAP)
		s->in_memfds += growth;
}

void tmp_bytes_recount(struct tmp_bytes *b)
{
	struct statx st;
	if (b->busy || b->place == TMP_SPILLED || b->place == TMP_DEFERRED)
		return;
	if (!b->sparse)
		tmp_bytes_set_charge(b, page_up(b->filled));
	else if (!host_statx(b->fd, "", &st))
		tmp_bytes_set_charge(b, page_up(st.stx_blocks * S_BLKSIZE));
}
