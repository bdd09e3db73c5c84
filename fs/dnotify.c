/* Signals the owners of open directories that have asked for it with fcntl's F_NOTIFY. */
#include "fs/dnotify.h"

#include <sys/inotify.h>

#include "fs/inode.h"

void dnotify_end(struct file *f)
{
	f->inode->fs->dnotify_count -= list_linked(&f->dnotify_link);
	list_remove(&f->dnotify_link);
	f->dnotify_mask = 0;
}

int dnotify_listen(struct file *f, uint32_t mask)
{
	if (!(mask & ~DN_MULTISHOT)) {
		dnotify_end(f);
		return 0;
	}
	if (!S_ISDIR(f->inode->mode))
		return -ENOTDIR;
	if (!f->dnotify_mask) {
		list_append(&f->inode->dnotify_files, &f->dnotify_link);
		f->inode->fs->dnotify_count++;
	}
	f->dnotify_mask |= mask;
	return 0;
}

static void tell(struct inode *dir, uint32_t mask)
{
	list_for_each_safe(f, &dir->dnotify_files, struct file, dnotify_link) {
		if (!(f->dnotify_mask & mask))
			continue;
		f->owner->tell(f);
		if (!(f->dnotify_mask & DN_MULTISHOT))
			dnotify_end(f);
	}
}

void dnotify_tell(struct inode *dir, uint32_t events)
{
	tell(dir, (events & IN_ACCESS ? DN_ACCESS : 0) | (events & IN_MODIFY ? DN_MODIFY : 0) |
			  (events & (IN_CREATE | IN_MOVED_TO) ? DN_CREATE : 0) |
			  (events & (IN_DELETE | IN_MOVED_FROM) ? DN_DELETE : 0) |
			  (events & IN_ATTRIB ? DN_ATTRIB : 0));
}

void dnotify_tell_renamed(struct inode *dir)
{
	tell(dir, DN_RENAME);
}
