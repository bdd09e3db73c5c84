/* Tells of a change that the VFS has made: inotify and dnotify watches, and the stubs' caches. */
#include "fs/notify.h"

#include "fs/cacheable.h"
#include "fs/dnotify.h"
#include "fs/host/watch.h"
#include "fs/inotify.h"

static uint32_t kind_of(const struct inode *inode)
{
	return S_ISDIR(inode->mode) ? IN_ISDIR : 0;
}

void notify_tell(struct inode *inode, const struct fs_event *event)
{
	list_for_each_safe(watch, &inode->watches, struct inotify_watch, inode_link)
		inotify_deliver(watch, event);
}

static void tell(struct inode *inode, const struct fs_event *event)
{
	dnotify_tell(inode, event->mask);
	if (!list_empty(&inode->watches) && !host_watch_covers(inode, event->mask))
		notify_tell(inode, event);
}

void notify_inode(struct inode *inode, uint32_t event)
{
	inode_note_change(inode);
	tell(inode, &(struct fs_event){ event | kind_of(inode) });
}

void notify_entry(const struct dentry *d, uint32_t event, uint32_t cookie)
{
	inode_note_change(d->parent->inode);
	tell(d->parent->inode, &(struct fs_event){ event | kind_of(d->inode), cookie, d->name });
}

static void tell_both(const struct dentry *d, struct fs_event event)
{
	event.mask |= kind_of(d->inode);
	event.name = d->name;
	if (d->parent)
		tell(d->parent->inode, &event);
	event.name = NULL;
	tell(d->inode, &event);
}

void notify_dentry(const struct dentry *d, uint32_t event)
{
	inode_note_change(d->inode);
	tell_both(d, (struct fs_event){ event });
}

void file_notify(const struct file *f, uint32_t event)
{
	const struct dentry *d = f->path.dentry;
	if (event == IN_MODIFY)
		inode_note_change(f->inode);
	if (d && (!list_empty(&d->fs->watches) || d->fs->dnotify_count))
		tell_both(d, (struct fs_event){ event, .unlinked = dentry_deleted(d) });
}

void notify_moving(const struct dentry *from, const struct dentry *to)
{
	uint32_t cookie = unique_id();
	inode_note_change(to->parent->inode);
	inode_note_change(from->inode);
	if (from->parent == to->parent)
		dnotify_tell_renamed(from->parent->inode);
	notify_entry(from, IN_MOVED_FROM, cookie);
	tell(to->parent->inode, &(struct fs_event){ IN_MOVED_TO | kind_of(from->inode), cookie, to->name });
	tell(from->inode, &(struct fs_event){ IN_MOVE_SELF });
}

void notify_end(struct inode *inode)
{
	notify_tell(inode, &(struct fs_event){ IN_DELETE_SELF });
	list_for_each_safe(watch, &inode->watches, struct inotify_watch, inode_link)
		inotify_end_watch(watch);
}

void notify_deleted(struct inode *inode)
{
	host_watch_covers(inode, IN_DELETE_SELF); /* what the host has said comes first */
	notify_end(inode);
}

void notify_unmounted(struct filesystem *fs)
{
	list_for_each_safe(watch, &fs->watches, struct inotify_watch, fs_link) {
		watch->mask &= ~IN_ONESHOT;
		inotify_deliver(watch, &(struct fs_event){ IN_UNMOUNT | kind_of(watch->inode) });
		inotify_end_watch(watch);
	}
}
