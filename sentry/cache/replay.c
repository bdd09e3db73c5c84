/* Replays the stub's log. The guest can forge any entry, so each is copied once, and one that the stub could
 * not have written is ignored. Nothing here drops the kernel lock, since any task may do it. */
#include "common/heap.h"
#include "fs/lock.h"
#include "sentry/cache/internal.h"
#include "sentry/mm.h"

uint64_t cache_overdraw_heap(void)
{
	enum { OVERDRAFT_BYTES = 64 << 20 }; /* more than a full log can take */
	uint64_t limit = heap_quota.limit;
	heap_quota.limit = MAX(limit, limit + OVERDRAFT_BYTES);
	return limit;
}

static void replay_open(struct task_cache *cache, int fd, uint64_t number, bool cloexec)
{
	bool fd_free = fd >= 0 && fd < cache->fd_limit && cache->free_fds >> fd & 1;
	if (!fd_free || number >= CACHED_FILES || !(cache->spare_files >> number & 1) ||
	    cache->loan_count == LENT_FDS)
		return;
	AUTO(file) f = steal(cache->held[number]);
	cache->held_files &= ~(1ULL << number);
	cache->spare_files &= ~(1ULL << number);
	cache->free_fds &= ~(1ULL << fd);
	f->pos = 0;
	fd_table_fill(cache->task->files, fd, f, cloexec);
	struct lent_fd lent = cache->spares[number];
	lent.fd = fd;
	cache->loans[cache->loan_count++] = (struct loan){ lent, f->loan };
}

static void replay_close(struct task_cache *cache, struct loan *loan, struct file *f)
{
	int fd = loan->lent.fd;
	if (!loan->lent.may_close)
		return;
	if (loan->lent.rights & MAY_LOG_LOCKS) {
		locks_release(f->inode, fd_table_lock_owner(cache->task->files));
		locks_release(f->inode, &f->locks);
	}
	cache_hold(cache, loan->lent.file, f); /* with the table's reference */
	fd_table_fill(cache->task->files, fd, NULL, false);
	if (fd < cache->fd_limit)
		cache->free_fds |= 1ULL << fd;
	*loan = cache->loans[--cache->loan_count];
}

static void replay_read(struct task_cache *cache, const struct loan *loan, struct file *f,
			const uint64_t *values)
{
	task_count_io(cache->task, false, MIN(values[1], CACHE_DATA_BYTES));
	f->unused_read_aheads = 0;
	if (values[3] && read_marks_access(f)) {
		f->inode->atime = cache->now;
		inode_end_answers(f->inode);
	}
	if (cache->startup)
		startup_note_read(cache, loan->lent.file, values[2]);
}

static void replay_on_fd(struct task_cache *cache, const struct log_entry *entry)
{
	struct loan *loan = cache_find_loan(cache, entry->target);
	if (!loan)
		return;
	struct file *f = fd_table_peek(cache->task->files, entry->target);
	if (entry->kind == LOG_CLOSE)
		replay_close(cache, loan, f);
	else if (entry->kind == LOG_CLOEXEC)
		fd_table_set_cloexec(cache->task->files, entry->target, entry->values[0]);
	else if (entry->kind != LOG_READ && entry->kind != LOG_SEEK)
		cache_replay_change(cache, loan, f, entry);
	else if (S_ISREG(f->inode->mode) && entry->values[0] <= INT64_MAX)
		f->pos = (off_t)entry->values[0];
	if (entry->kind == LOG_READ)
		replay_read(cache, loan, f, entry->values);
}

static void replay_action(struct task *t, int signo, const uint64_t *values)
{
	const struct abi_sigaction action = { values[0], values[1] & SIGACTION_FLAGS, values[2], values[3] };
	if (signo >= 1 && signo <= SIGNAL_MAX && !(SIGNAL_BIT(signo) & SIGNALS_UNBLOCKABLE))
		signal_set_action(t->process, signo, &action);
}

static void replay(struct task_cache *cache, const struct log_entry *entry)
{
	struct task *t = cache->task;
	uint64_t value = entry->values[0];
	switch (entry->kind) {
	case LOG_OPEN:
		replay_open(cache, entry->target, value, entry->values[1]);
		break;
	case LOG_CLOSE:
	case LOG_READ:
	case LOG_SEEK:
	case LOG_CLOEXEC:
	case LOG_WRITE:
	case LOG_CHMOD:
	case LOG_CHOWN:
	case LOG_SET_TIMES:
	case LOG_LOCK:
	case LOG_FLOCK:
		replay_on_fd(cache, entry);
		break;
	case LOG_SIGACTION:
		if (cache->owns_signals)
			replay_action(t, entry->target, entry->values);
		break;
	case LOG_SIGMASK:
		if (cache->owns_signals)
			signal_set_blocked(t, value);
		break;
	case LOG_BRK:
		if (cache->brk_high && value >= cache->brk_low && value <= cache->brk_high)
			mm_move_brk(t->mm, value, cache->brk_high);
		break;
	case LOG_CLEAR_TID:
		t->clear_tid = gaddr(value);
		break;
	case LOG_ROBUST_LIST:
		t->robust_list = gaddr(value);
		break;
	}
}

void cache_replay(struct task_cache *cache, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct log_entry entry = cache->stub->log[i];
		atomic_signal_fence(memory_order_seq_cst); /* the compiler may not go back to the original */
		replay(cache, &entry);
	}
}
