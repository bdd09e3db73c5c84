/* Closes the host descriptors of open files when the sentry runs short, and reopens them on use. Evicting a
 * file's descriptor is its type's `release`, and reopening it is its inode's `open`. */
#include "fs/host/fd_eviction.h"

#include "fs/host/host.h"
#include "fs/state.h"

/* The files that were used last stay open: their descriptors may be in a batch of mappings. */
enum { KEPT_OPEN_MIN = 8 };

static struct descriptor_cache *cache_of(const struct file *f)
{
	return &f->inode->fs->vfs->descriptors;
}

static void enqueue(struct file *f)
{
	list_append(&cache_of(f)->evictable, &f->eviction.link);
	cache_of(f)->evictable_count++;
}

static void dequeue(struct file *f)
{
	if (!f->eviction.evicted && list_linked(&f->eviction.link))
		cache_of(f)->evictable_count--;
	list_remove(&f->eviction.link);
}

void fd_eviction_add(struct file *f)
{
	const struct host_node *node = S_ISREG(f->inode->mode) ? host_node_behind(f->inode) : NULL;
	if (!node || !node->parent || (f->writable && node->grant->writable))
		return;
	f->eviction.host_ino = node->id.ino;
	enqueue(f);
}

bool fd_eviction_remove(struct file *f)
{
	dequeue(f);
	return f->eviction.evicted;
}

static int reopen(struct file *f)
{
	int err = f->inode->ops->open(NULL, f);
	if (!err && host_node_behind(f->inode)->id.ino != f->eviction.host_ino) { /* see system_file_opened */
		f->ops->release(f);
		err = -ESTALE;
	}
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	dequeue(f);
	f->eviction.evicted = false;
	return 0;
}

int fd_eviction_begin_use(struct file *f)
{
	int err = f->eviction.evicted ? reopen(f) : 0;
	if (err)
		return err;
	dequeue(f);
	f->eviction.users++;
	return 0;
}

void fd_eviction_end_use(struct file *f)
{
	if (!--f->eviction.users)
		enqueue(f);
}

void fd_eviction_forbid(struct inode *inode)
{
	inode->never_evicted = true;
	list_for_each_safe(f, &inode->evicted_files, struct file, eviction.link)
		reopen(f);
}

bool fd_eviction_evict_oldest(struct descriptor_cache *cache)
{
	while (cache->evictable_count > KEPT_OPEN_MIN) {
		struct file *f = list_first(&cache->evictable, struct file, eviction.link);
		dequeue(f);
		if (f->inode->never_evicted)
			continue;
		f->ops->release(f);
		f->data = NULL;
		f->eviction.evicted = true;
		list_append(&f->inode->evicted_files, &f->eviction.link);
		return true;
	}
	return false;
}
