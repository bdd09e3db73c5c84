/* Futexes whose word names an owner: PI locks, and the robust list. */
#include <linux/futex.h>

#include "sentry/futex/queue.h"
#include "sentry/mm.h"

static uint32_t tid_of(const struct task *t)
{
	return caller_pid_nr(&t->caller, t->caller.tid);
}

static struct futex_waiter *first_locker(const struct futex_hold *hold)
{
	list_for_each(waiter, &hold->bucket->waiters, struct futex_waiter, link)
		if (waiter->kind == WAITS_FOR_LOCK && futex_key_equal(waiter->key, hold->key))
			return waiter;
	return NULL;
}

/* Takes the lock (0), or marks it as wanted and gives its owner (-EBUSY). `dead` is an owner whose death
 * this task has waited through. */
static int try_lock(struct task *t, const struct futex_hold *hold, gaddr_t addr, uint32_t dead,
		    struct task **owner)
{
	uint32_t word = 0;
	while (!t->caller.killed) {
		uint32_t holder = word & FUTEX_TID_MASK, want = word | FUTEX_WAITERS;
		bool free = !holder || holder == dead;
		if (holder == tid_of(t))
			return -EDEADLK;
		if (free)
			want = tid_of(t) | (holder ? FUTEX_OWNER_DIED : word & FUTEX_OWNER_DIED) |
			       (first_locker(hold) ? FUTEX_WAITERS : 0);
		long seen = mm_compare_exchange(t->mm, addr, word, want);
		if (seen < 0 || (seen == word && free))
			return (int)MIN(seen, 0);
		if (seen == word) {
			*owner = task_find(t, (pid_t)holder);
			if (*owner && !(*owner)->exited)
				return -EBUSY;
			/* It may have died just now, and said so in the word. */
			seen = mm_compare_exchange(t->mm, addr, want, want);
			if (seen < 0 || seen == want)
				return seen < 0 ? (int)seen : -ESRCH;
		}
		word = seen;
	}
	return -EINTR;
}

/* Returns -EAGAIN when the lock has changed hands, or else why the wait ended. */
static int await_lock(struct task *t, struct futex_waiter *waiter, struct task *owner, uint64_t deadline)
{
	AUTO(pid) tid = pid_get(owner->caller.tid);
	int err = 0;
	while (!err && list_linked(&waiter->link) && tid->task && !tid->task->exited)
		err = wait_until(&t->caller, &tid->exit_waiters, deadline);
	list_remove(&waiter->link);
	return err ?: -EAGAIN;
}

int futex_lock_pi(struct task *t, struct futex futex, uint64_t deadline, bool try)
{
	uint32_t dead = 0;
	for (int verdict = -EAGAIN, rounds = 0;; rounds++) {
		AUTO_HOLD hold = { 0 };
		struct task *owner = NULL;
		uint32_t word;
		int err = futex_hold(t, futex, &hold) ?: copy_in(t, &word, futex.addr, sizeof word);
		if (err || (rounds && (word & FUTEX_TID_MASK) == tid_of(t)))
			return err; /* it was handed over, even if the wait then ended otherwise */
		if (verdict != -EAGAIN)
			return verdict;
		err = try_lock(t, &hold, futex.addr, dead, &owner);
		if (err != -EBUSY || try)
			return err == -EBUSY ? -EAGAIN : err;
		AUTO(task) held = task_get(owner);
		uint32_t owner_tid = tid_of(owner);
		struct futex_waiter waiter = { .task = t, .kind = WAITS_FOR_LOCK, .bitset = ~0U };
		futex_enqueue(&hold, &waiter);
		futex_release(&hold);
		verdict = await_lock(t, &waiter, owner, deadline);
		dead = owner->exited ? owner_tid : 0;
	}
}

int futex_unlock_pi(struct task *t, struct futex futex)
{
	AUTO_HOLD hold = { 0 };
	uint32_t word;
	int err = futex_hold(t, futex, &hold) ?: copy_in(t, &word, futex.addr, sizeof word);
	if (err || (word & FUTEX_TID_MASK) != tid_of(t))
		return err ?: -EPERM;
	const struct futex_waiter *next_owner = first_locker(&hold);
	long seen = mm_compare_exchange(t->mm, futex.addr, word,
					next_owner ? tid_of(next_owner->task) | FUTEX_WAITERS : 0);
	/* The others wake too, to watch the new owner for its death. */
	for (struct futex_waiter *waiter; (waiter = first_locker(&hold));)
		futex_wake_waiter(waiter);
	return seen == word ? 0 : seen < 0 ? (int)seen : -EAGAIN;
}

int futex_wait_requeue_pi(struct task *t, struct futex_wait wait, struct futex lock, uint64_t deadline)
{
	struct futex_waiter waiter = { .task = t, .kind = WAITS_FOR_REQUEUE, .bitset = ~0U };
	if (wait.futex.addr.raw == lock.addr.raw)
		return -EINVAL;
	int err = futex_key(t, lock, &waiter.lock_key) ?: futex_join(t, &wait, &waiter);
	err = err ?: futex_sleep(t, &waiter, 1, deadline);
	if (err)
		return err;
	err = futex_lock_pi(t, lock, deadline, false);
	return err == -EINTR ? -EAGAIN : err;
}

/* Those who are moved wake, and queue for the lock by themselves. */
int futex_requeue_pi(struct task *t, struct futex_wait from, struct futex lock, int move_count)
{
	AUTO_HOLD hold = { 0 };
	struct futex_key lock_key;
	uint32_t word;
	if (move_count < 0 || from.futex.addr.raw == lock.addr.raw)
		return -EINVAL;
	int err = futex_key(t, lock, &lock_key) ?: futex_hold(t, from.futex, &hold);
	err = err ?: copy_in(t, &word, from.futex.addr, sizeof word);
	if (err || word != from.expected)
		return err ?: -EAGAIN;
	int count = 0;
	list_for_each_safe(waiter, &hold.bucket->waiters, struct futex_waiter, link) {
		if (!futex_key_equal(waiter->key, hold.key) || count > move_count)
			continue;
		if (waiter->kind != WAITS_FOR_REQUEUE || !futex_key_equal(waiter->lock_key, lock_key))
			return -EINVAL;
		futex_wake_waiter(waiter);
		count++;
	}
	return count;
}

/* The low bit of an entry's address marks a PI lock, whose waiters see the death for themselves. */
static void release_robust(struct task *t, uint64_t entry, int64_t offset, bool pending)
{
	struct futex futex = { gaddr((entry & ~1UL) + offset), true };
	uint32_t word;
	if (futex.addr.raw % sizeof word || copy_in(t, &word, futex.addr, sizeof word))
		return;
	bool wake = pending && !(word & FUTEX_TID_MASK); /* it died between unlocking and waking */
	for (int tries = 0; (word & FUTEX_TID_MASK) == tid_of(t) && tries < ROBUST_LIST_LIMIT; tries++) {
		long seen = mm_compare_exchange(t->mm, futex.addr, word,
						(word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
		wake = word & FUTEX_WAITERS;
		if (seen < 0 || seen == word)
			break;
		word = seen;
	}
	if (wake && !(entry & 1))
		futex_wake(t, futex, 1, FUTEX_BITSET_MATCH_ANY);
}

static void walk_robust_list(struct task *t, gaddr_t addr)
{
	struct {
		uint64_t next;
		int64_t offset;
		uint64_t pending;
	} head;
	if (copy_in(t, &head, addr, sizeof head))
		return;
	uint64_t entry = head.next;
	for (int count = 0; (entry & ~1UL) != addr.raw && count < ROBUST_LIST_LIMIT; count++) {
		uint64_t next;
		int err = copy_in(t, &next, gaddr(entry & ~1UL), sizeof next);
		if (entry != head.pending)
			release_robust(t, entry, head.offset, false);
		if (err)
			return;
		entry = next;
	}
	if (head.pending)
		release_robust(t, head.pending, head.offset, true);
}

void futex_task_exit(struct task *t)
{
	futex_forget_suspended(t);
	if (t->robust_list.raw)
		walk_robust_list(t, t->robust_list);
	if (t->clear_tid.raw && t->mm->refs > 1) {
		copy_out(t, t->clear_tid, &(uint32_t){ 0 }, sizeof(uint32_t));
		futex_wake(t, (struct futex){ t->clear_tid, true }, 1, FUTEX_BITSET_MATCH_ANY);
	}
	t->robust_list = t->clear_tid = gaddr(0);
}
