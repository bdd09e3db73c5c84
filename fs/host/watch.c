/* The host's inotify events, passed on to the guest's watches. */
#include "fs/host/watch.h"

#include "base/launcher.h"
#include "common/heap.h"
#include "fs/host/names.h"
#include "fs/host/path_rules.h"
#include "fs/inotify.h"
#include "fs/notify.h"
#include "fs/state.h"
#include "hostfilter/allowlist.h"

enum { READS_PER_TURN = 16 };

struct host_watch {
	struct tree_node tree_node;
	struct host_node *node; /* borrowed from the inode */
};

static struct host_watches *watches_of(const struct inode *inode)
{
	return &inode->fs->vfs->host_watches;
}

static bool is_kept_from_guest(struct host_node *dir, const char *name)
{
	struct host_name found;
	struct statx st;
	if (host_entry_is_hidden(dir, name, (struct host_id){ 0 }))
		return true;
	return host_entry_guard(dir, name).secret && !host_node_stat_entry(dir, name, &st) &&
	       host_name_resolve(dir, name, false, &found, &st);
}

static void pass_on(struct host_node *node, const struct inotify_event *event)
{
	const char *name = event->len ? event->name : NULL;
	char stem[NAME_MAX + 1];
	if (name && host_name_stem(node, name, stem))
		name = stem;
	else if (name && is_kept_from_guest(node, name))
		return;
	AUTO(inode) inode = inode_get(node->inode);
	if (event->mask & IN_DELETE_SELF)
		notify_end(inode);
	else
		notify_tell(inode, &(struct fs_event){ event->mask, event->cookie, name });
}

static void dispatch(struct host_watches *all, const struct inotify_event *event)
{
	bool overflow = event->mask & IN_Q_OVERFLOW;
	struct tree_node *next = tree_at_least(&all->watches, overflow ? 0 : event->wd);
	while (next && (overflow || next->key == (uint64_t)event->wd)) {
		struct host_watch *watch = tree_entry(next, struct host_watch, tree_node);
		next = tree_next(next); /* this one may end */
		pass_on(watch->node, event);
	}
}

static void catch_up(struct host_watches *all)
{
	char events[PAGE_BYTES] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t size;
	for (int i = 0;
	     i < READS_PER_TURN && (size = host_pread(all->queue.fd, events, sizeof events, -1, 0)) > 0; i++)
		for (ssize_t at = 0; at < size;) {
			const struct inotify_event *event = (const struct inotify_event *)(events + at);
			dispatch(all, event);
			at += sizeof *event + event->len;
		}
}

static void on_events(struct watch *queue, uint32_t events)
{
	catch_up(container_of(queue, struct host_watches, queue));
	watch_arm(queue, POLLIN);
}

bool host_watch_covers(struct inode *inode, uint32_t event)
{
	if (!inode->host_watch || !inode->host_watch->node->grant->writable)
		return false;
	catch_up(watches_of(inode));
	return event & WATCHED_EVENTS;
}

/* Returns the host's descriptor for the watch. Drops the kernel lock. */
static long ask_launcher(struct host_watches *all, int fd)
{
	struct message m = { .type = MESSAGE_WATCH, .has_fd = true, .fd = fd };
	long descriptor = launcher_ask(&m);
	if (descriptor < 0 || !m.has_fd)
		return descriptor < 0 ? descriptor : -ENOSPC;
	if (all->queue.ready) {
		host_close(m.fd);
	} else {
		all->queue = (struct watch){ .fd = m.fd, .ready = on_events };
		watch_arm(&all->queue, POLLIN);
	}
	return descriptor;
}

static long watch_node(struct host_watches *all, struct host_node *node)
{
	struct descriptor *d = NULL;
	int fd = S_ISDIR(node->type) ? host_node_open_dir(node) : host_node_open(node, false, &d) ?: d->fd;
	if (fd < 0)
		return fd;
	long descriptor = ask_launcher(all, fd);
	if (d)
		host_node_close(node, d);
	else
		host_close(fd);
	return descriptor;
}

int host_watch_start(struct host_node *node)
{
	struct inode *inode = node->inode;
	if (inode->host_watch || node->grant->immutable || !(S_ISDIR(node->type) || S_ISREG(node->type)))
		return 0;
	AUTO(host_node) held = node; /* the inode may go over to another while the launcher is asked */
	held->refs++;
	AUTO_FREE struct host_watch *watch = kalloc(sizeof *watch);
	long descriptor = watch ? watch_node(watches_of(inode), node) : -ENOMEM;
	/* Running out is the guest's business. Otherwise it still hears of its own changes. */
	if (descriptor < 0 || inode->host_watch || node->inode != inode)
		return descriptor == -ENOSPC || descriptor == -ENOMEM ? descriptor : 0;
	watch->node = node;
	tree_insert(&watches_of(inode)->watches, &watch->tree_node, descriptor);
	inode->host_watch = steal(watch);
	descriptor_cache_expire_idle(host_node_cache(node));
	return 0;
}

void host_watch_end(struct inode *inode)
{
	AUTO_FREE struct host_watch *watch = steal(inode->host_watch);
	if (!watch)
		return;
	struct tree *watches = &watches_of(inode)->watches;
	int descriptor = watch->tree_node.key;
	tree_remove(watches, &watch->tree_node);
	if (!tree_find(watches, descriptor))
		launcher_tell(&(struct message){ .type = MESSAGE_UNWATCH, .watch_descriptor = descriptor });
}
