/* inotify: instances, their watches and their queues. */
#pragma once

#include "common/tree.h"
#include "fs/vfs.h"

enum { INOTIFY_QUEUE_MAX = 16384 };

struct inotify_watch {
	struct tree_node node; /* keyed by its descriptor */
	struct inotify *owner;
	struct inode *inode;
	uint32_t mask;
	struct list inode_link, fs_link;
};

struct fs_event {
	uint32_t mask, cookie;
	const char *name; /* NULL if it concerns the watched inode itself */
	bool unlinked;	  /* it came through a file whose name is gone */
};

/* NULL for ENOMEM. */
struct file *inotify_new(struct caller *c, uint32_t flags);
bool file_is_inotify(const struct file *f);

/* As the syscalls. The first returns the watch's descriptor, and may sleep. */
int inotify_watch_add(struct caller *c, struct file *f, struct inode *inode, uint32_t mask);
int inotify_watch_remove(struct file *f, int descriptor);

/* Queues the event if the watch asks for it. That may end the watch. */
void inotify_deliver(struct inotify_watch *watch, const struct fs_event *event);
void inotify_end_watch(struct inotify_watch *watch);
