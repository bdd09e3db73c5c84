/* Lets a stub log changes to a file in memory, and makes them when the log is replayed.
 *
 * A call can be logged only if it is sure to succeed, and if nobody can tell that it has not been made yet.
 * So the rights belong to a turn: a run of crossings by one task, with no other task entering or leaving the
 * sentry. The start of the next turn recalls the cache, and a file is lent anew in each, which ends the
 * answers that other stubs have about it. Nothing here drops the kernel lock. */
#include "common/heap.h"
#include "fs/attr.h"
#include "fs/host/lock.h"
#include "fs/tmp/node.h"
#include "sentry/cache/internal.h"
#include "sentry/lifecycle.h"

enum { WRITTEN_BYTES_MAX = 48 << 10 };

void cache_begin_turn(struct kernel *k, const struct task *t)
{
	if (k->turn.task == t)
		return;
	if (k->turn.holder)
		cache_recall(k->turn.holder);
	k->turn = (struct turn){ t, NULL, k->turn.number + 1 };
}

static bool is_sole_user(const struct file *f)
{
	const struct inode *inode = f->inode;
	return inode->open_count == 1 && !f->mapping_refs && inode_is_cacheable(inode) &&
	       !(inode->seals & ~F_SEAL_SEAL) && !(inode->flags & INODE_GUARDED) &&
	       !(inode->mode & (S_ISUID | S_ISGID)) && list_empty(&inode->xattrs);
}

static bool may_write(const struct task *t, const struct file *f)
{
	return f->writable && !(f->flags & O_DIRECT) &&
	       t->process->rlimits[RLIMIT_FSIZE].rlim_cur >= LOGGED_FILE_BYTES_MAX &&
	       tmp_bytes_can_grow_on_heap(f->inode->data, LOGGED_FILE_BYTES_MAX);
}

static bool may_set_attributes(const struct task *t, const struct file *f)
{
	const struct cred *cred = t->caller.cred;
	const struct inode *inode = f->inode;
	return f->writable && inode->uid == cred->uid.fs && inode->uid == cred->uid.effective &&
	       inode->gid == cred->gid.effective && !cred->ns->parent;
}

static bool may_lock(struct task *t, struct file *f)
{
	enum { LOCKS_MAX = 8 };
	size_t count = 0;
	for (const struct lock *lock = NULL; (lock = lock_next(f->inode, lock));) {
		bool own = lock->owner ==
			   (lock->kind == LOCK_KIND_FLOCK ? &f->locks : fd_table_lock_owner(t->files));
		if (!own || ++count > LOCKS_MAX)
			return false;
	}
	return (f->readable || f->writable) && !host_lock_node(f->inode);
}

void cache_grant_rights(struct task_cache *cache, struct loan *loan, struct file *f)
{
	struct task *t = cache->task;
	struct lent_fd *lent = &loan->lent;
	lent->rights = 0;
	if (loan->turn != t->kernel->turn.number || !file_is_in_memory(f) || !is_sole_user(f) ||
	    heap_is_tight())
		return;
	lent->rights |= may_write(t, f) ? MAY_LOG_WRITES : 0;
	lent->rights |= may_set_attributes(t, f) ? MAY_LOG_ATTRIBUTES : 0;
	lent->rights |= may_lock(t, f) ? MAY_LOG_LOCKS : 0;
	lent->size = f->inode->size;
	lent->change_index = f->inode->change_index;
	t->kernel->turn.holder = t;
}

void cache_publish_rights(struct task_cache *cache)
{
	struct stub_cache *stub = cache->stub;
	stub->changed_files = 0;
	stub->now = cache->now = inode_now();
	stub->rights_issued = cpu_cycles();
	stub->written_end = cache->written_end = cache->data_used;
	stub->written_limit = MIN(cache->data_used + WRITTEN_BYTES_MAX, CACHE_DATA_BYTES);
}

/* The bytes are copied once, straight to the file. Only a host that is out of memory can make that fail. */
static void replay_write(struct task_cache *cache, struct file *f, const uint64_t *values)
{
	struct inode *inode = f->inode;
	uint64_t pos = f->flags & O_APPEND ? (uint64_t)inode->size : values[0], size = values[1];
	if (!size || size > CACHE_DATA_BYTES - cache->written_end || values[0] > LOGGED_FILE_BYTES_MAX)
		return;
	if (tmp_write_on_heap(inode, cache->stub->data + cache->written_end, size, (off_t)pos))
		process_kill(cache->task->process, SIGKILL);
	cache->written_end += size;
	if (values[2])
		f->pos = (off_t)(pos + size);
	inode->mtime = inode->ctime = cache->now;
	inode_note_change(inode);
	task_count_io(cache->task, true, size);
}

static struct timespec time_from(const struct task_cache *cache, const uint64_t *values)
{
	return values[1] == UTIME_NOW ? cache->now : (struct timespec){ (time_t)values[0], (long)values[1] };
}

static void replay_attributes(struct task_cache *cache, struct file *f, const struct log_entry *entry)
{
	struct caller *c = &cache->task->caller;
	const uint64_t *values = entry->values;
	if (entry->kind == LOG_CHMOD)
		path_chmod(c, &f->path, values[0] & ~(S_ISUID | S_ISGID));
	else if (entry->kind == LOG_CHOWN)
		path_chown(c, &f->path, ID_NONE, ID_NONE);
	else if (times_can_be_logged(values))
		path_set_times(c, &f->path,
			       (struct timespec[]){ time_from(cache, values), time_from(cache, values + 2) });
	f->inode->ctime = cache->now;
}

static void replay_lock(struct task_cache *cache, struct file *f, const struct log_entry *entry)
{
	struct task *t = cache->task;
	const uint64_t *values = entry->values;
	struct lock lock = { LOCK_KIND_FLOCK, (int)values[0], 0, INT64_MAX, &f->locks, t->caller.pid };
	if (entry->kind == LOG_LOCK)
		lock = (struct lock){ LOCK_KIND_POSIX,
				      lock.type,
				      (off_t)values[1],
				      (off_t)values[2],
				      fd_table_lock_owner(t->files),
				      lock.pid };
	uint32_t access = entry->kind == LOG_LOCK ? f->flags : O_RDWR;
	if (lock_suits_access(lock.type, access) && lock.first >= 0 && lock.first <= lock.last &&
	    lock_set(&t->caller, f, &lock, false))
		process_kill(t->process, SIGKILL);
}

void cache_replay_change(struct task_cache *cache, const struct loan *loan, struct file *f,
			 const struct log_entry *entry)
{
	uint64_t limit = cache_overdraw_heap();
	bool locks = entry->kind == LOG_LOCK || entry->kind == LOG_FLOCK;
	if (entry->kind == LOG_WRITE && loan->lent.rights & MAY_LOG_WRITES)
		replay_write(cache, f, entry->values);
	else if (locks && loan->lent.rights & MAY_LOG_LOCKS)
		replay_lock(cache, f, entry);
	else if (!locks && entry->kind != LOG_WRITE && loan->lent.rights & MAY_LOG_ATTRIBUTES)
		replay_attributes(cache, f, entry);
	heap_quota.limit = limit;
}
