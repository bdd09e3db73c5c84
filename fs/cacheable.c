/* Decides which lookups and files the stubs may cache. */
#include "fs/cacheable.h"

#include "fs/overlay/overlay.h"
#include "fs/provisional.h"
#include "fs/state.h"
#include "fs/tmp/node.h"

/* Memory that is shared with the host can tell the guest of a change with no call at all. */
static bool holds_files(const struct filesystem *fs)
{
	return fs->host_changes ? !fs->vfs->shared_host_maps : fs->in_memory || fs->caches_misses;
}

static bool leads_on(const struct dentry *d)
{
	return d->inode && (S_ISDIR(d->inode->mode) || S_ISLNK(d->inode->mode));
}

/* The guest's own files, whiteouts, and the names that are missing where it makes files come and go too fast
 * for the negative lookup cache, which any change to one of its names empties. */
static bool is_stable(const struct dentry *dir, const struct dentry *child)
{
	if (child->pinned)
		return leads_on(child) && (child->from_view || !child->parent || child->fs->caches_misses);
	return child->fs->caches_misses && (child->inode || !dir->pinned || !dir->fs->in_memory);
}

void lookup_trace_step(struct lookup_trace *trace, struct dentry *dir, struct dentry *child)
{
	trace->uncacheable |= !holds_files(dir->fs);
	trace->follows_host |= dir->fs->host_changes;
	dir->on_cached_path = true;
	if (child && leads_on(child))
		child->on_cached_path = true;
	if (!child || !is_stable(dir, child))
		trace->unstable = true;
	else if (trace->marks)
		dir->in_negative_cache = child->in_negative_cache = true;
}

void lookup_trace_end(struct lookup_trace *trace, struct inode *inode, bool fresh)
{
	trace->ended = true;
	trace->uncacheable |= !holds_files(inode->fs) || inode->writable_maps;
	trace->follows_host |= inode->fs->host_changes;
	trace->system_file = inode_is_system_file(inode);
	trace->fresh = fresh;
	trace->index = inode_change_index(inode);
	trace->count = changes_count(trace->index);
}

bool inode_is_cacheable(const struct inode *inode)
{
	const struct filesystem *fs = inode->fs;
	bool watched = !list_empty(&fs->watches) || fs->dnotify_count || !list_empty(&inode->leases);
	return (S_ISREG(inode->mode) || S_ISDIR(inode->mode)) && holds_files(fs) && !watched &&
	       !inode->writable_maps;
}

bool inode_follows_host(const struct inode *inode)
{
	if (!inode->fs->in_memory)
		return inode->fs->host_changes;
	return overlay_lower(inode) && !overlay_status_of(inode).copied;
}

bool inode_is_system_file(const struct inode *inode)
{
	return inode->fs->caches_misses && !inode->fs->in_memory;
}

bool inode_has_own_bytes(const struct inode *inode)
{
	if (!S_ISREG(inode->mode) || !inode->fs->in_memory)
		return false;
	return overlay_lower(inode) ? overlay_status_of(inode).copied : inode->ops->allocate == tmp_allocate;
}

bool file_is_in_memory(const struct file *f)
{
	const struct dentry *d = f->path.dentry;
	return inode_has_own_bytes(f->inode) && d && !d->scratch && !dentry_is_provisional(d) &&
	       (d->pinned || !overlay_lower(f->inode));
}

bool inode_may_stay_open(const struct inode *inode)
{
	const struct descriptor_cache *cache = &inode->fs->vfs->descriptors;
	return inode_is_cacheable(inode) && !inode->locks && !cache->limit_reached &&
	       cache->open.used - cache->idle_count < cache->open.limit / 4;
}

uint16_t inode_change_index(struct inode *inode)
{
	if (!inode->change_index)
		inode->change_index = changes_new_index();
	return inode->change_index;
}

void inode_count_mapping(struct inode *inode, bool may_write, int delta)
{
	inode->shared_maps += delta;
	if (!may_write)
		return;
	inode->writable_maps += delta;
	if (inode->fs->host_changes && !inode->fs->in_memory)
		inode->fs->vfs->shared_host_maps += delta;
	inode_note_change(inode);
}
