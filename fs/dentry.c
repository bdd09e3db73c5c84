/* The dentry cache: one hash table, and a bounded list of the entries that nobody holds. */
#include "fs/dentry.h"

#include "common/heap.h"
#include "fs/cacheable.h"
#include "fs/mount_tree.h"
#include "fs/notify.h"
#include "fs/state.h"
#include "fs/tmp/metadata.h"

enum { FIRST_BUCKET_COUNT = 512, IDLE_MAX = 32768 };

static struct dentry_cache *cache_of(const struct dentry *d)
{
	return &d->fs->vfs->dentries;
}

/* FNV-1a, seeded with an address that the guest does not know. */
static uint32_t hash_name(const struct dentry *dir, const char *name)
{
	uint64_t hash = (uintptr_t)dir;
	while (*name)
		hash = (hash ^ (uint8_t)*name++) * 0x100000001b3;
	return hash * 0x9e3779b97f4a7c15 >> 32;
}

static struct dentry **bucket_of(const struct dentry_cache *cache, uint32_t hash)
{
	return &cache->buckets[hash & (cache->bucket_count - 1)];
}

static void bucket_add(struct dentry_cache *cache, struct dentry *d)
{
	d->next_in_bucket = *bucket_of(cache, d->hash);
	*bucket_of(cache, d->hash) = d;
}

/* If memory is short, the chains just get longer. */
static void cache_grow(struct dentry_cache *cache)
{
	size_t old_count = cache->bucket_count, count = MAX(old_count * 4, FIRST_BUCKET_COUNT);
	struct dentry **old = cache->buckets, **buckets = kalloc_array(count, sizeof *buckets);
	if (!buckets)
		return;
	cache->buckets = buckets;
	cache->bucket_count = count;
	for (size_t i = 0; i < old_count; i++)
		for (struct dentry *d = old[i], *next; d; d = next) {
			next = d->next_in_bucket;
			bucket_add(cache, d);
		}
	kfree(old);
}

static void cache_add(struct dentry *d)
{
	d->hash = hash_name(d->parent, d->name);
	bucket_add(cache_of(d), d);
	cache_of(d)->linked_count++;
	list_append(&d->parent->children, &d->sibling);
	d->linked = true;
}

static void cache_remove(struct dentry *d)
{
	struct dentry **link = bucket_of(cache_of(d), d->hash);
	while (*link != d)
		link = &(*link)->next_in_bucket;
	*link = d->next_in_bucket;
	cache_of(d)->linked_count--;
	list_remove(&d->sibling);
	d->linked = false;
	if (d->in_negative_cache)
		negative_cache_flush(d->fs->vfs);
	else if (d->on_cached_path)
		changes_note(CHANGES_NAMES);
	d->in_negative_cache = d->on_cached_path = false;
	if (d->inode)
		inode_end_answers(d->inode);
}

/* The cache gives way when the heap runs low. */
static void cache_trim(struct dentry_cache *cache)
{
	bool low = cache->stays_small || heap_quota.used > heap_quota.limit / 4 * 3;
	size_t limit = low ? IDLE_MAX / 64 : IDLE_MAX;
	while (cache->idle_count > limit)
		dentry_unlink(list_first(&cache->idle, struct dentry, idle_link));
}

struct dentry *dentry_new(struct filesystem *fs, struct dentry *parent, const char *name, struct inode *inode)
{
	struct dentry_cache *cache = &fs->vfs->dentries;
	AUTO(dentry) held = parent ? dentry_get(parent) : NULL;
	cache_trim(cache);
	if (cache->linked_count >= cache->bucket_count)
		cache_grow(cache);
	AUTO_FREE char *copy = metadata_copy(fs, name, strlen(name) + 1);
	struct dentry *d = copy && cache->buckets ? metadata_alloc(fs, sizeof *d) : NULL;
	if (!d)
		return NULL;
	d->refs = 1;
	d->fs = fs;
	d->inode = inode ? inode_get(inode) : NULL;
	d->parent = steal(held);
	d->name = steal(copy);
	return d;
}

struct dentry *dentry_get(struct dentry *d)
{
	if (!d->refs++) {
		list_remove(&d->idle_link);
		cache_of(d)->idle_count--;
	}
	return d;
}

void dentry_put(struct dentry *d)
{
	while (d && !--d->refs) {
		if (d->linked) {
			list_append(&cache_of(d)->idle, &d->idle_link);
			cache_of(d)->idle_count++;
			return;
		}
		struct dentry *parent = d->parent;
		if (d->inode && !d->inode->nlink)
			notify_deleted(d->inode);
		inode_put(d->inode);
		kfree(d->name);
		kfree(d);
		d = parent;
	}
}

struct dentry *dentry_find(const struct dentry *dir, const char *name)
{
	uint32_t hash = hash_name(dir, name);
	for (struct dentry *d = *bucket_of(cache_of(dir), hash); d; d = d->next_in_bucket)
		if (d->hash == hash && d->parent == dir && !strcmp(d->name, name))
			return d;
	return NULL;
}

static int revalidate(struct caller *c, struct dentry *d)
{
	struct inode *dir = d->parent->inode;
	return d->pinned || !dir->ops->revalidate ? 0 : dir->ops->revalidate(c, dir, d->name, d->inode);
}

static int ask_filesystem(struct caller *c, struct dentry *dir, const char *name, struct dentry **out)
{
	const struct inode_ops *ops = dir->inode->ops;
	if (!ops->lookup || !dir->inode->nlink)
		return -ENOENT;
	AUTO(inode) inode = NULL;
	int err = ops->lookup(c, dir->inode, name, &inode);
	if (err && (err != -ENOENT || !dir->fs->caches_misses))
		return err;
	AUTO(dentry) d = dentry_new(dir->fs, dir, name, inode);
	if (!d)
		return -ENOMEM;
	cache_add(d);
	if (!err)
		*out = steal(d);
	return err;
}

static int find_or_ask(struct caller *c, struct dentry *dir, const char *name, struct dentry **out)
{
	struct dentry *d = dentry_find(dir, name);
	int err = d ? revalidate(c, d) : -ENOENT;
	if (err != -ENOENT) {
		if (err || !d->inode)
			return err ?: -ENOENT;
		*out = dentry_get(d);
		return 0;
	}
	if (d)
		dentry_unlink(d);
	return ask_filesystem(c, dir, name, out);
}

int dentry_lookup(struct caller *c, struct dentry *dir, const char *name, struct dentry **out)
{
	dentry_confirm_directory(c, dir);
	AUTO(dentry) d = NULL;
	int err = find_or_ask(c, dir, name, &d);
	if (!err && d->inode->ops->confirm) {
		err = d->inode->ops->confirm(c, d, false);
		if (err == -ENOENT)
			dentry_unlink(d);
		if (!d->linked) /* the host has removed or replaced it; what is there now is fresh */
			return dentry_lookup(c, dir, name, out);
	}
	if (!err)
		*out = steal(d);
	return err;
}

int dentry_pass(struct caller *c, struct dentry *dir, const char *name, struct dentry **out)
{
	if (!dir->fs->host_changes)
		return dentry_lookup(c, dir, name, out);
	struct dentry *d = dentry_find(dir, name);
	if (d && d->inode && ((d->pinned && !d->inode->ops->confirm) || cache_is_valid(d->validity))) {
		*out = dentry_get(d);
		return 0;
	}
	int err = dentry_lookup(c, dir, name, out);
	if (!err && !S_ISREG((*out)->inode->mode))
		(*out)->validity = cache_validity_begin();
	return err;
}

void dentry_link(struct dentry *d)
{
	struct dentry *old = dentry_find(d->parent, d->name);
	if (old)
		dentry_unlink(old);
	cache_add(d);
	inode_end_answers(d->parent->inode);
}

void dentry_pin(struct dentry *d)
{
	if (!d->pinned)
		dentry_get(d)->pinned = true;
}

void dentry_link_pinned(struct dentry *d)
{
	if (d) {
		dentry_link(d);
		dentry_pin(d);
	}
}

static void unlink_leaf(struct dentry *d)
{
	if (d->linked) {
		cache_remove(d);
		mounts_detach_from(d);
	}
	if (d->pinned) {
		d->pinned = false;
		dentry_put(d);
	}
}

void dentry_unlink(struct dentry *top)
{
	for (struct dentry *d = dentry_get(top), *next; d; d = next) {
		next = list_first(&d->children, struct dentry, sibling);
		if (!next) {
			unlink_leaf(d);
			next = d == top ? NULL : d->parent;
		}
		if (next)
			dentry_get(next);
		dentry_put(d);
	}
}

void dentry_swap(struct dentry *a, struct dentry *b)
{
	bool a_linked = a->linked, b_linked = b->linked;
	if (a_linked)
		cache_remove(a);
	if (b_linked)
		cache_remove(b);
	struct dentry *parent = a->parent;
	char *name = a->name;
	a->parent = b->parent;
	a->name = b->name;
	b->parent = parent;
	b->name = name;
	if (a_linked)
		cache_add(a);
	if (b_linked)
		cache_add(b);
}

bool dentry_within(const struct dentry *d, const struct dentry *top)
{
	while (d && d != top)
		d = d->parent;
	return d;
}

void dentry_drop_whiteouts(struct dentry *dir)
{
	list_for_each_safe(child, &dir->children, struct dentry, sibling)
		if (!child->inode)
			dentry_unlink(child);
}

struct dentry *dentry_next(const struct dentry *d, const struct dentry *top)
{
	const struct dentry *next = list_first(&d->children, struct dentry, sibling);
	for (; !next && d != top; d = d->parent)
		next = list_next(&d->parent->children, d, sibling);
	return (struct dentry *)next;
}

struct dentry *dentry_search(struct dentry *top, uint64_t ino)
{
	for (struct dentry *d = top; d; d = dentry_next(d, top))
		if (d->inode && d->inode->ino == ino)
			return dentry_get(d);
	return NULL;
}
