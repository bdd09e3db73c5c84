/* epoll. A wake-up puts an item on the ready list, which therefore holds what may be ready: each item is
 * polled again before it is reported. No cost grows with the number of idle items. */
#include "fs/epoll.h"

#include "common/heap.h"
#include "fs/inode.h"
#include "fs/snapshot/snapshot.h"

#define MODE_BITS (EPOLLWAKEUP | EPOLLONESHOT | EPOLLET | EPOLLEXCLUSIVE)
#define EXCLUSIVE_ALLOWS (EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE)

/* Marks a wake-up about an item that was listed already. It climbs one level and no further, or a
 * lattice of nested instances would multiply it without bound. */
#define REPEATED (1U << 27)

enum { NESTS_MAX = 4 };
enum direction { INWARD, OUTWARD };

struct epoll {
	struct file *file;
	struct tree items; /* by descriptor number */
	struct list ready, nested;
	int ready_count;
	struct wait_queue sleepers; /* in epoll_wait; woken one at a time */
	struct wait_queue pollers;
	uint64_t walk; /* the last walk that came here, and the depth that it found */
	int depth;
};

struct item {
	struct tree_node node;
	struct epoll *epoll;
	struct file *target; /* not a reference: see epoll_forget */
	struct epoll_event event;
	uint32_t news; /* what a poll has taken from the target, and is yet to be reported */
	struct wait_entry entry;
	struct list ready_link, nested_link, target_link;
};

static void wake_one_sleeper(struct epoll *ep)
{
	struct wait_entry *first = list_first(&ep->sleepers.entries, struct wait_entry, link);
	if (first) {
		wait_remove(first);
		first->wake(first, EPOLLIN);
	}
}

static void enlist(struct item *item)
{
	if (list_linked(&item->ready_link)) /* even polling a file may wake its waiters */
		return;
	list_append(&item->epoll->ready, &item->ready_link);
	item->epoll->ready_count++;
}

static void delist(struct item *item)
{
	item->epoll->ready_count -= list_linked(&item->ready_link);
	list_remove(&item->ready_link);
}

static void on_change(struct wait_entry *entry, uint32_t events)
{
	struct item *item = container_of(entry, struct item, entry);
	uint32_t want = item->event.events & ~MODE_BITS;
	bool listed = list_linked(&item->ready_link);
	if (!want || !poll_concerns(events & ~REPEATED, want) || (listed && events & REPEATED))
		return;
	enlist(item);
	wake_one_sleeper(item->epoll);
	wait_wake(&item->epoll->pollers, POLL_READABLE | (listed ? REPEATED : 0));
}

static uint32_t item_poll(struct caller *c, struct item *item)
{
	uint32_t want = item->event.events & ~MODE_BITS, got = file_poll_for(c, item->target, want);
	item->news |= got & item->target->ops->one_time_events;
	return got | (item->news & want);
}

static void item_set(struct caller *c, struct item *item, struct epoll_event event)
{
	item->event = event;
	item->event.events |= EPOLLERR | EPOLLHUP;
	if (item_poll(c, item))
		on_change(&item->entry, 0);
}

static void item_remove(struct item *item)
{
	delist(item);
	wait_remove(&item->entry);
	list_remove(&item->nested_link);
	list_remove(&item->target_link);
	tree_remove(&item->epoll->items, &item->node);
	kfree(item);
}

static struct item *item_find(const struct epoll *ep, int fd, const struct file *target)
{
	tree_for_each_at(item, &ep->items, fd, struct item, node)
		if (item->target == target)
			return item;
	return NULL;
}

static int deeper(int depth, int beyond_next)
{
	return MAX(depth, 1 + beyond_next);
}

/* The length of the longest chain of instances from `ep`; more than NESTS_MAX if one reaches `banned`.
 * The recursion is as deep as the nesting. */
static int chain_length(struct epoll *ep, enum direction direction, const struct epoll *banned, uint64_t walk)
{
	if (ep == banned)
		return NESTS_MAX + 1;
	if (ep->walk == walk)
		return ep->depth;
	int depth = 0;
	if (direction == INWARD)
		list_for_each(item, &ep->nested, struct item, nested_link)
			depth = deeper(depth, chain_length(item->target->data, direction, banned, walk));
	else
		list_for_each(item, &ep->file->epoll_items, struct item, target_link)
			depth = deeper(depth, chain_length(item->epoll, direction, banned, walk));
	ep->walk = walk;
	return ep->depth = depth;
}

static bool may_nest(struct epoll *outer, struct epoll *inner)
{
	int below = chain_length(inner, INWARD, outer, unique_id());
	return below + 1 + chain_length(outer, OUTWARD, NULL, unique_id()) <= NESTS_MAX;
}

static int item_add(struct caller *c, struct epoll *ep, int fd, struct file *target, struct epoll_event event)
{
	if (file_is_epoll(target) && !may_nest(ep, target->data))
		return -ELOOP;
	struct item *item = kalloc(sizeof *item);
	if (!item)
		return -ENOMEM;
	*item = (struct item){ .epoll = ep, .target = target, .entry.wake = on_change };
	tree_insert(&ep->items, &item->node, fd);
	list_append(&target->epoll_items, &item->target_link);
	if (file_is_epoll(target))
		list_append(&ep->nested, &item->nested_link);
	if (target->waiters)
		wait_add(target->waiters, &item->entry);
	item_set(c, item, event);
	return 0;
}

int epoll_control(struct caller *c, struct file *f, int op, int fd, struct file *target,
		  struct epoll_event event)
{
	if (!target->ops->poll)
		return -EPERM;
	if (f == target || !file_is_epoll(f))
		return -EINVAL;
	event.events &= ~EPOLLWAKEUP; /* as in a Linux without autosleep */
	if (op != EPOLL_CTL_DEL && event.events & EPOLLEXCLUSIVE &&
	    (op == EPOLL_CTL_MOD || file_is_epoll(target) || event.events & ~EXCLUSIVE_ALLOWS))
		return -EINVAL;

	struct item *item = item_find(f->data, fd, target);
	if (op == EPOLL_CTL_ADD)
		return item ? -EEXIST : item_add(c, f->data, fd, target, event);
	if (op != EPOLL_CTL_DEL && op != EPOLL_CTL_MOD)
		return -EINVAL;
	if (!item)
		return -ENOENT;
	if (op == EPOLL_CTL_DEL)
		item_remove(item);
	else if (item->event.events & EPOLLEXCLUSIVE)
		return -EINVAL;
	else
		item_set(c, item, event);
	return 0;
}

static uint32_t epoll_poll(struct caller *c, struct file *f)
{
	struct epoll *ep = f->data;
	for (struct item *item; (item = list_first(&ep->ready, struct item, ready_link)); delist(item))
		if (item_poll(c, item))
			return POLL_READABLE;
	return 0;
}

int epoll_await(struct caller *c, struct file *f, uint64_t deadline)
{
	struct epoll *ep = f->data;
	for (int err = deadline ? 0 : -ETIMEDOUT; !epoll_poll(c, f);
	     err = wait_until(c, &ep->sleepers, deadline))
		if (err)
			return err == -ETIMEDOUT ? 0 : err;
	return ep->ready_count;
}

int epoll_collect(struct caller *c, struct file *f, struct epoll_event *events, int *fds, int max)
{
	struct epoll *ep = f->data;
	int count = 0;
	for (int left = ep->ready_count; left && count < max; left--) {
		struct item *item = list_first(&ep->ready, struct item, ready_link);
		delist(item);
		uint32_t got = item_poll(c, item);
		item->news = 0;
		if (!got)
			continue;
		fds[count] = (int)item->node.key;
		events[count++] = (struct epoll_event){ got, item->event.data };
		if (item->event.events & EPOLLONESHOT)
			item->event.events &= MODE_BITS;
		else if (!(item->event.events & EPOLLET))
			enlist(item); /* at the back, so that every item gets its turn */
	}
	if (ep->ready_count)
		wake_one_sleeper(ep);
	return count;
}

struct file *epoll_target(struct file *f, int fd, size_t nth)
{
	const struct epoll *ep = f->data;
	tree_for_each_at(item, &ep->items, fd, struct item, node)
		if (!nth--)
			return item->target;
	return NULL;
}

uint64_t epoll_sole_watcher(const struct file *target, int fd)
{
	const struct item *item = list_first(&target->epoll_items, struct item, target_link);
	if (!item || list_next(&target->epoll_items, item, target_link))
		return 0;
	return (int)item->node.key == fd && !(item->event.events & EPOLLEXCLUSIVE)
		       ? item->epoll->file->inode->ino
		       : 0;
}

void epoll_forget(struct file *target)
{
	list_for_each_safe(item, &target->epoll_items, struct item, target_link)
		item_remove(item);
}

static void epoll_describe(struct caller *c, struct file *f, struct buffer *out)
{
	struct epoll *ep = f->data;
	tree_for_each(item, &ep->items, struct item, node)
		buffer_printf(out, "tfd: %8d events: %8x data: %16lx  pos:%ld ino:%lx sdev:%lx\n",
			      (int)item->node.key, item->event.events, item->event.data.u64,
			      item->target->pos, item->target->inode->ino, item->target->inode->fs->dev);
}

static void epoll_release(struct file *f)
{
	struct epoll *ep = f->data;
	while (ep->items.root)
		item_remove(tree_entry(ep->items.root, struct item, node));
	kfree(ep);
}

static const struct file_ops epoll_ops = {
	.poll = epoll_poll,
	.seek = file_seek_nowhere,
	.describe = epoll_describe,
	.release = epoll_release,
	.anon_name = "[eventpoll]",
};

bool file_is_epoll(const struct file *f)
{
	return f->ops == &epoll_ops;
}

struct file *epoll_new(struct caller *c)
{
	AUTO_FREE struct epoll *ep = kalloc(sizeof *ep);
	struct file *f = ep ? file_new_anon(c, &epoll_ops, 0600, O_RDWR) : NULL;
	if (!f)
		return NULL;
	ep->file = f;
	f->waiters = &ep->pollers;
	f->data = steal(ep);
	return f;
}

static void *snapshot_epoll(struct snapshot *s, void *object)
{
	return object ?: snapshot_made(s, epoll_new(s->caller));
}

/* An item that had been reported is ready again only for what is new, such as a reset or another stream. */
static void item_fields(struct snapshot *s, struct epoll *ep, struct item *item)
{
	int fd = (int)snap_up_to(s, "fd", item->node.key, INT_MAX);
	struct file *target = snap_need(s, "file", file, item->target);
	struct epoll_event event = { snap_up_to(s, "events", item->event.events, UINT32_MAX) };
	event.data.u64 = snap_number(s, "data", item->event.data.u64);
	bool ready = snap_flag(
		s, "ready", list_linked(&item->ready_link) || target->stream || target->inode->is_inherited);
	uint32_t reported = snap_up_to(s, "reported", file_poll(s->caller, target), UINT32_MAX);
	if (!s->loading)
		return;
	snap_check(s, target != ep->file, "file");
	if (item_find(ep, fd, target)) /* two streams have become one */
		return;
	snapshot_try(s, item_add(s->caller, ep, fd, target, event), "watch a file");
	item = item_find(ep, fd, target);
	item->event = event;
	delist(item);
	if (ready || file_poll(s->caller, target) & ~reported)
		on_change(&item->entry, 0);
}

static void finish_epoll(struct snapshot *s, void *object)
{
	struct epoll *ep = ((struct file *)object)->data;
	SNAP_LIST(s, "ready", item, &ep->ready, struct item, ready_link)
		item_fields(s, ep, item);
	SNAP_TREE(s, "other", item, &ep->items, struct item, node) {
		SNAP_IF(s, "item", !list_linked(&item->ready_link))
			item_fields(s, ep, item);
	}
}

SNAPSHOT_TYPE(file, epoll, &epoll_ops, snapshot_epoll, .finish = finish_epoll);
