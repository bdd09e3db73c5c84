/* Keeps the watches of each inotify instance, and queues its events until the guest reads them. */
#include "fs/inotify.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/heap.h"
#include "fs/host/watch.h"
#include "fs/snapshot/snapshot.h"

struct queued_event {
	struct list link;
	struct inotify_event event; /* and its padded name */
};

struct inotify {
	struct tree watches;
	int last_descriptor;
	struct list queue;
	size_t queued_count, queued_bytes;
	struct wait_queue readers;
	struct queued_event *overflow; /* set aside, to tell of events for which there is no memory */
};

static size_t event_bytes(const struct inotify_event *event)
{
	return sizeof *event + event->len;
}

/* Linux folds an event into the one before it if nothing tells them apart. */
static bool repeats_last(struct inotify *in, int descriptor, const struct fs_event *event)
{
	const struct queued_event *last = list_last(&in->queue, struct queued_event, link);
	return last && last->event.wd == descriptor && last->event.mask == event->mask &&
	       last->event.cookie == event->cookie &&
	       !strcmp(last->event.len ? last->event.name : "", event->name ?: "");
}

static void enqueue(struct inotify *in, int descriptor, const struct fs_event *event)
{
	const struct fs_event overflow = { IN_Q_OVERFLOW };
	if (in->queued_count >= INOTIFY_QUEUE_MAX) {
		descriptor = -1;
		event = &overflow;
	}
	if (repeats_last(in, descriptor, event))
		return;
	size_t length = event->name ? align_up(strlen(event->name) + 1, sizeof(struct inotify_event)) : 0;
	struct queued_event *queued = kalloc(sizeof *queued + length);
	if (!queued) {
		if (list_linked(&in->overflow->link))
			return;
		queued = in->overflow;
		descriptor = -1;
		event = &overflow;
		length = 0;
	}
	queued->event = (struct inotify_event){ descriptor, event->mask, event->cookie, length };
	if (event->name)
		memcpy(queued->event.name, event->name, strlen(event->name));
	list_append(&in->queue, &queued->link);
	in->queued_count++;
	in->queued_bytes += event_bytes(&queued->event);
	wait_wake(&in->readers, POLLIN);
}

static void dequeue(struct inotify *in, struct queued_event *queued)
{
	list_remove(&queued->link);
	in->queued_count--;
	in->queued_bytes -= event_bytes(&queued->event);
	if (queued != in->overflow)
		kfree(queued);
}

static void watch_free(struct inotify_watch *watch)
{
	tree_remove(&watch->owner->watches, &watch->node);
	list_remove(&watch->inode_link);
	list_remove(&watch->fs_link);
	if (list_empty(&watch->inode->watches))
		host_watch_end(watch->inode);
	inode_put(watch->inode);
	kfree(watch);
}

void inotify_end_watch(struct inotify_watch *watch)
{
	enqueue(watch->owner, watch->node.key, &(struct fs_event){ IN_IGNORED });
	watch_free(watch);
}

void inotify_deliver(struct inotify_watch *watch, const struct fs_event *event)
{
	if (event->mask & IN_Q_OVERFLOW)
		enqueue(watch->owner, -1, event);
	if (!(event->mask & ((watch->mask & IN_ALL_EVENTS) | IN_UNMOUNT)) ||
	    (event->unlinked && watch->mask & IN_EXCL_UNLINK))
		return;
	enqueue(watch->owner, watch->node.key, event);
	if (watch->mask & IN_ONESHOT)
		inotify_end_watch(watch);
}

static ssize_t inotify_read(struct caller *c, struct file *f, struct io *io)
{
	struct inotify *in = f->data;
	while (!in->queued_count) {
		int err = io_wait(c, &in->readers, io->nonblock);
		if (err)
			return err;
	}
	size_t done = 0;
	list_for_each_safe(queued, &in->queue, struct queued_event, link) {
		size_t size = event_bytes(&queued->event);
		if (size > io->size - done)
			break;
		memcpy((char *)io->buf + done, &queued->event, size);
		done += size;
		dequeue(in, queued);
	}
	return done ? (ssize_t)done : -EINVAL;
}

static uint32_t inotify_poll(struct caller *c, struct file *f)
{
	const struct inotify *in = f->data;
	return in->queued_count ? POLL_READABLE : 0;
}

static long inotify_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	const struct inotify *in = f->data;
	int bytes = in->queued_bytes;
	return request == FIONREAD ? caller_copy_out(c, arg, &bytes, sizeof bytes) : -ENOTTY;
}

static void inotify_describe(struct caller *c, struct file *f, struct buffer *out)
{
	const struct inotify *in = f->data;
	tree_for_each(watch, &in->watches, struct inotify_watch, node)
		buffer_printf(out,
			      "inotify wd:%" PRIx64 " ino:%" PRIx64 " sdev:%" PRIx64
			      " mask:%x ignored_mask:0 \n",
			      watch->node.key, watch->inode->ino, watch->inode->fs->dev, watch->mask);
}

static void inotify_release(struct file *f)
{
	struct inotify *in = f->data;
	for (struct inotify_watch *watch; (watch = tree_first(&in->watches, struct inotify_watch, node));)
		watch_free(watch);
	list_for_each_safe(queued, &in->queue, struct queued_event, link)
		dequeue(in, queued);
	kfree(in);
}

static const struct file_ops inotify_ops = {
	.read = inotify_read,
	.poll = inotify_poll,
	.ioctl = inotify_ioctl,
	.describe = inotify_describe,
	.release = inotify_release,
	.anon_name = "inotify",
};

struct file *inotify_new(struct caller *c, uint32_t flags)
{
	AUTO_FREE struct inotify *in = kalloc(sizeof *in + sizeof *in->overflow);
	struct file *f = in ? file_new_anon(c, &inotify_ops, 0600, O_RDONLY | flags) : NULL;
	if (f) {
		in->overflow = (struct queued_event *)(in + 1);
		f->datagram = true;
		f->waiters = &in->readers;
		f->data = steal(in);
	}
	return f;
}

bool file_is_inotify(const struct file *f)
{
	return f->ops == &inotify_ops;
}

static struct inotify_watch *watch_new(struct inotify *in, struct inode *inode)
{
	struct inotify_watch *watch = in->last_descriptor < INT_MAX ? kalloc(sizeof *watch) : NULL;
	if (!watch)
		return NULL;
	watch->owner = in;
	watch->inode = inode_get(inode);
	tree_insert(&in->watches, &watch->node, ++in->last_descriptor);
	list_append(&inode->watches, &watch->inode_link);
	list_append(&inode->fs->watches, &watch->fs_link);
	return watch;
}

int inotify_watch_add(struct caller *c, struct file *f, struct inode *inode, uint32_t mask)
{
	int err = inode->ops->watch ? inode->ops->watch(inode) : 0;
	if (err)
		return err;
	struct inotify_watch *watch = list_first(&inode->watches, struct inotify_watch, inode_link);
	while (watch && watch->owner != f->data)
		watch = list_next(&inode->watches, watch, inode_link);
	if (watch && mask & IN_MASK_CREATE)
		return -EEXIST;
	watch = watch ?: watch_new(f->data, inode);
	if (list_empty(&inode->watches))
		host_watch_end(inode);
	if (!watch)
		return -ENOSPC;
	watch->mask = (mask & IN_MASK_ADD ? watch->mask : 0) |
		      (mask & (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK));
	return watch->node.key;
}

int inotify_watch_remove(struct file *f, int descriptor)
{
	struct inotify *in = f->data;
	struct inotify_watch *watch =
		tree_entry(tree_find(&in->watches, descriptor), struct inotify_watch, node);
	if (!watch)
		return -EINVAL;
	inotify_end_watch(watch);
	return 0;
}

static void *snapshot_inotify(struct snapshot *s, void *object)
{
	struct file *f = object ?: snapshot_made(s, inotify_new(s->caller, 0));
	struct inotify *in = f->data;
	SNAP_LIST(s, "event", queued, &in->queue, struct queued_event, link) {
		int descriptor = (int)snap_number(s, "wd", queued->event.wd);
		struct fs_event event = { snap_up_to(s, "mask", queued->event.mask, UINT32_MAX) };
		event.cookie = snap_up_to(s, "cookie", queued->event.cookie, UINT32_MAX);
		const char *name = snap_text(s, "name", queued->event.len ? queued->event.name : "");
		event.name = *name ? name : NULL;
		if (s->loading)
			enqueue(in, descriptor, &event);
	}
	return f;
}

/* The watches come last, so that they hear nothing of the restore. */
static void finish_inotify(struct snapshot *s, void *object)
{
	struct inotify *in = ((struct file *)object)->data;
	SNAP_TREE(s, "watch", watch, &in->watches, struct inotify_watch, node) {
		int descriptor = (int)snap_up_to(s, "wd", watch->node.key, INT_MAX);
		struct inode *inode = snap_need(s, "inode", inode, watch->inode);
		uint32_t mask = snap_up_to(s, "mask", watch->mask, UINT32_MAX);
		if (!s->loading)
			continue;
		snap_check(s, descriptor > in->last_descriptor, "wd");
		in->last_descriptor = descriptor - 1;
		snapshot_try(s, inotify_watch_add(s->caller, object, inode, mask), "watch a file");
	}
	SNAP_WITHIN(s, "last_wd", in->last_descriptor, 0, INT_MAX);
}

SNAPSHOT_TYPE(file, inotify, &inotify_ops, snapshot_inotify, .finish = finish_inotify);
