/* The negative lookup cache, and the views that its entries belong to. */
#include "fs/negative_cache.h"

#include "fs/dentry.h"
#include "fs/state.h"
#include "platform/stub/cache.h"

void negative_cache_open(struct vfs *vfs, uint64_t *table)
{
	vfs->negative_cache.table = table;
}

void negative_cache_add(struct vfs *vfs, uint64_t hash, long result)
{
	struct negative_cache *cache = &vfs->negative_cache;
	uint64_t *first = &cache->table[failure_index(hash)],
		 *second = &cache->table[failure_index(hash) ^ 1];
	if (*first)
		__atomic_store_n(second, *first, __ATOMIC_RELAXED);
	__atomic_store_n(first, failure_entry(hash, result), __ATOMIC_RELAXED);
	cache->used = true;
}

void negative_cache_flush(struct vfs *vfs)
{
	struct negative_cache *cache = &vfs->negative_cache;
	changes_note(CHANGES_NAMES);
	cache->flushes++;
	for (size_t i = 0; cache->used && i < NEGATIVE_CACHE_COUNT;
	     i++) /* a stub must never see half an entry */
		if (cache->table[i])
			__atomic_store_n(&cache->table[i], 0, __ATOMIC_RELAXED);
	cache->used = false;
}

void negative_cache_note_access(const struct dentry *dir)
{
	if (dir->in_negative_cache)
		negative_cache_flush(dir->fs->vfs);
	else
		changes_note(CHANGES_NAMES);
}

uint64_t caller_view(struct caller *c)
{
	if (!c->view)
		host_getrandom(&c->view, sizeof c->view);
	return c->view;
}
