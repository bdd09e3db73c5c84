/* Parking a file is its type's `release`, and unparking it is its inode's `open`. */
#include "fs/host/parking.h"

#include "fs/host/host.h"
#include "fs/overlay/overlay.h"
#include "fs/state.h"

/* The files that were used last stay open: their descriptors may be in a batch of mappings. */
enum { UNPARKED_MIN = 8 };

static struct host_node *node_of(const struct inode *inode)
{
	return inode->ops == &host_inode_ops ? host_node_of(inode) : overlay_lower(inode);
}

static struct descriptor_cache *cache_of(const struct file *f)
{
	return &f->inode->fs->vfs->descriptors;
}

static void enqueue(struct file *f)
{
	list_append(&cache_of(f)->parkable, &f->parking.link);
	cache_of(f)->parkable_count++;
}

static void dequeue(struct file *f)
{
	if (!f->parking.parked && list_linked(&f->parking.link))
		cache_of(f)->parkable_count--;
	list_remove(&f->parking.link);
}

void parking_add(struct file *f)
{
	const struct host_node *node = S_ISREG(f->inode->mode) ? node_of(f->inode) : NULL;
	if (!node || !node->parent || (f->writable && node->grant->writable))
		return;
	f->parking.host_ino = node->id.ino;
	enqueue(f);
}

bool parking_remove(struct file *f)
{
	dequeue(f);
	return f->parking.parked;
}

static int unpark(struct file *f)
{
	int err = f->inode->ops->open(NULL, f);
	if (!err && node_of(f->inode)->id.ino != f->parking.host_ino) { /* see system_file_opened */
		f->ops->release(f);
		err = -ESTALE;
	}
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	dequeue(f);
	f->parking.parked = false;
	return 0;
}

int parking_begin_use(struct file *f)
{
	int err = f->parking.parked ? unpark(f) : 0;
	if (err)
		return err;
	dequeue(f);
	f->parking.users++;
	return 0;
}

void parking_end_use(struct file *f)
{
	if (!--f->parking.users)
		enqueue(f);
}

void parking_forbid(struct inode *inode)
{
	inode->never_parked = true;
	list_for_each_safe(f, &inode->parked_files, struct file, parking.link)
		unpark(f);
}

bool parking_park_oldest(struct descriptor_cache *cache)
{
	while (cache->parkable_count > UNPARKED_MIN) {
		struct file *f = list_first(&cache->parkable, struct file, parking.link);
		dequeue(f);
		if (f->inode->never_parked)
			continue;
		f->ops->release(f);
		f->data = NULL;
		f->parking.parked = true;
		list_append(&f->inode->parked_files, &f->parking.link);
		return true;
	}
	return false;
}
