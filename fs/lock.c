/* Advisory locks. On a granted file the host holds, for the sandbox as a whole, the union of its locks. */
#include "fs/lock.h"

#include "common/heap.h"
#include "fs/cacheable.h"
#include "fs/host/file_grant.h"
#include "fs/host/lock.h"
#include "fs/inode.h"
#include "fs/wal_snapshot.h"

#define HOST_RETRY_NS (10 * NS_PER_MS) /* the host does not say when a lock is free */
enum { DEADLOCK_STEPS_MAX = 10 };      /* Linux follows a chain of waiters no further */

struct held {
	struct list link;
	struct lock lock;
};

/* An inode has one while somebody holds a lock on it or is asking for one. */
struct file_locks {
	struct inode *inode;
	int users;
	struct list held;      /* in the order of their first bytes */
	struct mutex changing; /* `held` and the host agree whenever this is free */
	struct descriptor host;
	bool stays_inside;	       /* the host has no part in them */
	struct wal_snapshot *snapshot; /* of a database, until its last file is closed; or NULL */
	struct wait_queue waiters;
};

struct lock_wait {
	struct list link; /* in its owner's waits, for as long as `blocker` is known to be in the way */
	const struct lock_owner *blocker;
	struct wait_entry entry;
};

static struct file_locks *file_locks_get(struct file *f)
{
	struct inode *inode = f->inode;
	if (!inode->locks && (inode->locks = kalloc(sizeof *inode->locks))) {
		inode_end_answers(inode); /* a stub must not open and close it by itself */
		inode->locks->inode = inode_get(inode);
		inode->locks->stays_inside = wal_database_of(f);
	}
	if (inode->locks)
		inode->locks->users++;
	return inode->locks;
}

static void file_locks_put(struct file_locks *locks)
{
	if (!locks || --locks->users || !list_empty(&locks->held))
		return;
	host_lock_close(host_lock_node(locks->inode), &locks->host);
	if (locks->snapshot) {
		wal_snapshot_rest(locks->snapshot);
		return;
	}
	locks->inode->locks = NULL;
	inode_put(locks->inode);
	kfree(locks);
}
DEFINE_AUTO(file_locks);

static bool same_world(const struct lock *a, const struct lock *b)
{
	return (a->kind == LOCK_KIND_FLOCK) == (b->kind == LOCK_KIND_FLOCK);
}

static bool overlaps(const struct lock *a, const struct lock *b)
{
	return same_world(a, b) && a->first <= b->last && b->first <= a->last;
}

static const struct lock *find_conflict(const struct file_locks *locks, const struct lock *want)
{
	list_for_each(held, &locks->held, struct held, link) {
		const struct lock *lock = &held->lock;
		if (lock->owner != want->owner && overlaps(lock, want) && want->type != F_UNLCK &&
		    (lock->type == F_WRLCK || want->type == F_WRLCK))
			return lock;
	}
	return NULL;
}

static void insert(struct file_locks *locks, struct held *held, struct lock lock)
{
	held->lock = lock;
	pid_get(lock.pid);
	struct held *before = list_last(&locks->held, struct held, link);
	while (before && before->lock.first > lock.first)
		before = list_owner(&locks->held, before->link.prev, offsetof(struct held, link));
	list_prepend(before ? &before->link : &locks->held, &held->link);
}

static void drop(struct held *held)
{
	list_remove(&held->link);
	pid_put(held->lock.pid);
	kfree(held);
}

/* Makes the owner's locks in the range what `want` says, merging and splitting them. `spares` are for the
 * new lock and for the tail of the one old lock that can reach past it. */
static void apply(struct file_locks *locks, struct lock want, struct held *spares[2])
{
	list_for_each_safe(held, &locks->held, struct held, link) {
		struct lock *old = &held->lock;
		if (old->owner != want.owner || !same_world(old, &want))
			continue;
		if (old->type == want.type && old->first - 1 <= want.last && want.first - 1 <= old->last) {
			want.first = MIN(want.first, old->first);
			want.last = MAX(want.last, old->last);
			drop(held);
		} else if (overlaps(old, &want)) {
			struct lock tail = *old;
			tail.first = want.last + 1;
			if (old->last > want.last)
				insert(locks, steal(spares[1]), tail);
			if (old->first < want.first)
				old->last = want.first - 1;
			else
				drop(held);
		}
	}
	if (want.type != F_UNLCK)
		insert(locks, steal(spares[0]), want);
	wait_wake(&locks->waiters, 0);
}

/* Ends the host's lock on the parts of a range that nobody here holds. */
static void free_on_host(struct file_locks *locks, struct lock range)
{
	if (list_empty(&locks->held)) /* which saves asking the launcher */
		host_lock_close(host_lock_node(locks->inode), &locks->host);
	if (!locks->host.open)
		return;
	range.type = F_UNLCK;
	list_for_each(held, &locks->held, struct held, link) {
		if (!overlaps(&held->lock, &range))
			continue;
		struct lock gap = range;
		gap.last = held->lock.first - 1;
		if (gap.first <= gap.last)
			host_lock_set(host_lock_node(locks->inode), &locks->host, &gap);
		if (held->lock.last >= range.last)
			return;
		range.first = held->lock.last + 1;
	}
	host_lock_set(host_lock_node(locks->inode), &locks->host, &range);
}

static int try_set(struct file_locks *locks, const struct lock *want)
{
	WITH_MUTEX(&locks->changing);
	struct held *spares[] = { kalloc(sizeof **spares), kalloc(sizeof **spares) };
	int err = !spares[0] || !spares[1] ? -ENOLCK : find_conflict(locks, want) ? -EAGAIN : 0;
	if (!err && want->type != F_UNLCK && !locks->stays_inside)
		err = host_lock_set(host_lock_node(locks->inode), &locks->host, want);
	if (!err)
		apply(locks, *want, spares);
	if (!err && want->type == F_UNLCK)
		free_on_host(locks, *want);
	kfree(spares[0]);
	kfree(spares[1]);
	return err;
}

static bool would_deadlock(const struct lock_owner *owner, const struct lock_owner *blocker)
{
	for (int step = 0; step < DEADLOCK_STEPS_MAX; step++) {
		const struct lock_wait *wait = list_first(&blocker->waits, struct lock_wait, link);
		if (!wait)
			break;
		blocker = wait->blocker;
		if (blocker == owner)
			return true;
	}
	return false;
}

static void on_change(struct wait_entry *entry, uint32_t events)
{
	list_remove(&container_of(entry, struct lock_wait, entry)->link);
	sleeper_wake(entry->owner);
}

static int wait_for_change(struct caller *c, struct file_locks *locks, const struct lock *want)
{
	const struct lock *conflict = find_conflict(locks, want); /* or else it is the host's */
	struct lock_wait wait = { .entry = { .wake = on_change, .owner = &c->sleeper } };
	if (conflict && want->kind == LOCK_KIND_POSIX) {
		if (would_deadlock(want->owner, conflict->owner))
			return -EDEADLK;
		wait.blocker = conflict->owner;
		list_append(&want->owner->waits, &wait.link);
	}
	wait_add(&locks->waiters, &wait.entry);
	int err = caller_sleep(c, conflict ? FOREVER : deadline_after(HOST_RETRY_NS));
	wait_remove(&wait.entry);
	list_remove(&wait.link);
	return err == -EINTR ? -ERESTARTSYS : 0;
}

/* flock does not convert a lock: it ends the old one, and then competes for the new one. */
static int end_other_flock(struct file_locks *locks, const struct lock *want)
{
	struct lock none = *want;
	none.type = F_UNLCK;
	list_for_each(held, &locks->held, struct held, link)
		if (held->lock.owner == want->owner && same_world(&held->lock, want))
			return held->lock.type == want->type ? 0 : try_set(locks, &none);
	return 0;
}

/* If `f` is the index of a write-ahead log, gives its database a snapshot. May sleep. */
static int snapshot_database(struct caller *c, struct file *f)
{
	struct dentry *database = wal_database_of(f);
	if (!database)
		return 0;
	AUTO(dentry) held = dentry_get(database);
	AUTO(file_locks) locks = database->inode->locks;
	locks->users++;
	WITH_MUTEX(&locks->changing);
	int err = locks->snapshot ? 0 : wal_snapshot_begin(c, f, database, &locks->snapshot);
	locks_note_closed(database->inode); /* it may have been, during the copy */
	return err;
}

int lock_set(struct caller *c, struct file *f, const struct lock *want, bool wait)
{
	/* A reader would go on with its own, empty log, and miss what the host commits to the real one. */
	if (want->type != F_UNLCK && file_grant_is_superseded(&f->path))
		return -ESTALE;
	AUTO(file_locks) locks = file_locks_get(f);
	if (!locks)
		return -ENOLCK;
	int err = want->kind == LOCK_KIND_FLOCK ? end_other_flock(locks, want) : 0;
	if (!err && locks->stays_inside && list_empty(&locks->held))
		err = snapshot_database(c, f);
	while (!err && (err = try_set(locks, want)) == -EAGAIN && wait)
		err = wait_for_change(c, locks, want);
	return err;
}

int lock_test(struct file *f, struct lock *lock)
{
	AUTO(file_locks) locks = file_locks_get(f);
	if (!locks)
		return -ENOLCK;
	WITH_MUTEX(&locks->changing);
	const struct lock *conflict = find_conflict(locks, lock);
	if (conflict)
		*lock = *conflict;
	else if (lock->type == F_UNLCK || locks->stays_inside ||
		 !host_lock_test(host_lock_node(f->inode), &locks->host, lock))
		lock->type = F_UNLCK;
	return 0;
}

void locks_release(struct inode *inode, struct lock_owner *owner)
{
	if (!inode->locks)
		return;
	AUTO(file_locks) locks = inode->locks;
	locks->users++;
	WITH_MUTEX(&locks->changing);
	bool had_range = false, had_flock = false;
	list_for_each_safe(held, &locks->held, struct held, link) {
		if (held->lock.owner == owner) {
			*(held->lock.kind == LOCK_KIND_FLOCK ? &had_flock : &had_range) = true;
			drop(held);
		}
	}
	if (had_range || had_flock)
		wait_wake(&locks->waiters, 0);
	if (had_range)
		free_on_host(locks, (struct lock){ LOCK_KIND_POSIX, .last = INT64_MAX });
	if (had_flock)
		free_on_host(locks, (struct lock){ LOCK_KIND_FLOCK, .last = INT64_MAX });
}

void locks_note_closed(struct inode *inode)
{
	if (!inode->locks || inode->open_count)
		return;
	AUTO(file_locks) locks = inode->locks;
	locks->users++;
	wal_snapshot_end(steal(locks->snapshot));
}

const struct lock *lock_next(const struct inode *inode, const struct lock *after)
{
	if (!inode->locks)
		return NULL;
	const struct list *all = &inode->locks->held;
	const struct held *held = after ? list_next(all, container_of(after, struct held, lock), link)
					: list_first(all, struct held, link);
	return held ? &held->lock : NULL;
}
