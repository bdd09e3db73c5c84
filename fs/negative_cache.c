/* The negative lookup cache, and the views that its entries belong to. */
#include "fs/negative_cache.h"

#include "fs/state.h"
#include "platform/stub/cache.h"

void negative_cache_open(struct vfs *vfs, uint64_t *table)
{
	vfs->negative_cache.table = table;
}

void negative_cache_add(struct vfs *vfs, uint64_t hash, long result)
{
	struct negative_cache *cache = &vfs->negative_cache;
	__atomic_store_n(&cache->table[failure_index(hash)], failure_entry(hash, result), __ATOMIC_RELAXED);
	cache->used = true;
}

void negative_cache_flush(struct vfs *vfs)
{
	struct negative_cache *cache = &vfs->negative_cache;
	changes_note(CHANGES_NAMES);
	for (size_t i = 0; cache->used && i < NEGATIVE_CACHE_COUNT;
	     i++) /* a stub must never see half an entry */
		if (cache->table[i])
			__atomic_store_n(&cache->table[i], 0, __ATOMIC_RELAXED);
	cache->used = false;
}

uint64_t caller_view(struct caller *c)
{
	if (!c->view)
		host_getrandom(&c->view, sizeof c->view);
	return c->view;
}
