/* The negative lookup cache. An entry is a hash of the call, with the result in its lowest byte. */
#include "fs/negative_cache.h"

#include "fs/state.h"
#include "platform/stub/fast_path.h"

void negative_cache_open(struct vfs *vfs, uint64_t *table)
{
	vfs->negative_cache.table = table;
}

void negative_cache_close(struct vfs *vfs)
{
	negative_cache_flush(vfs);
	vfs->negative_cache.table = NULL;
}

void negative_cache_flush(struct vfs *vfs)
{
	struct negative_cache *r = &vfs->negative_cache;
	r->generation++;
	for (size_t i = 0; r->used && i < NEGATIVE_CACHE_COUNT; i++) /* a stub must never see half an entry */
		__atomic_store_n(&r->table[i], 0, __ATOMIC_RELAXED);
	r->used = false;
}

static bool rearranges_names(uint64_t number)
{
	return number == __NR_mount || number == __NR_umount2 || number == __NR_move_mount ||
	       number == __NR_mount_setattr || number == __NR_pivot_root || number == __NR_chroot;
}

uint64_t negative_cache_begin(struct caller *c, uint64_t number, const uint64_t args[6])
{
	if (rearranges_names(number))
		negative_cache_close(c->vfs);
	unsigned entry =
		c->vfs->negative_cache.table && number < FAST_PATH_CALLS ? fast_path_table[number] : 0;
	if (entry & FAST_PATH_LOOKUP)
		c->negative_cache_hash = number << 32 | (uint32_t)args[entry >> FAST_PATH_DETAIL_SHIFT];
	return c->vfs->negative_cache.generation;
}

void negative_cache_note_path(struct caller *c, const char *text)
{
	if (*text != '/')
		c->negative_cache_hash = 0;
	for (size_t i = 0, size = c->negative_cache_hash ? strlen(text) + 1 : 0; i < size; i++)
		c->negative_cache_hash =
			(c->negative_cache_hash ^ (uint8_t)text[i]) * NEGATIVE_CACHE_MULTIPLIER;
}

void negative_cache_note_name(struct caller *c, struct dentry *d)
{
	/* The guest's own files, and whiteouts, come and go too fast to be worth it. */
	mode_t mode = d && d->inode ? d->inode->mode : 0;
	if (d && (d->pinned ? S_ISDIR(mode) || S_ISLNK(mode) : d->fs->caches_misses))
		d->in_negative_cache = true;
	else
		c->negative_cache_hash = 0;
}

void negative_cache_end(struct caller *c, uint64_t generation, uint64_t number, long result)
{
	struct negative_cache *r = &c->vfs->negative_cache;
	uint64_t hash = c->negative_cache_hash;
	c->negative_cache_hash = 0;
	bool no_link = result == -EINVAL && (number == __NR_readlink || number == __NR_readlinkat);
	if (!hash || generation != r->generation || !(result == -ENOENT || no_link))
		return;
	__atomic_store_n(&r->table[hash >> (64 - NEGATIVE_CACHE_BITS)], (hash & ~0xffUL) | (uint8_t)result,
			 __ATOMIC_RELAXED);
	r->used = true;
}
