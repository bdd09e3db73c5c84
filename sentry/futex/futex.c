/* The plain futex operations: FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE and FUTEX_WAKE_OP. */
#include <linux/futex.h>

#include "common/heap.h"
#include "fs/inode.h"
#include "sentry/futex/queue.h"
#include "sentry/mm/vma.h"
#include "sentry/snapshot/snapshot.h"

enum { BUCKET_BITS = 8 };

struct futex_table {
	struct futex_bucket buckets[1 << BUCKET_BITS];
	struct list suspended;
};

/* A waiter that has been requeued stays in its queue while a freeze suspends its call, since the call's
 * arguments would lead back to the first futex. */
struct suspended_waiter {
	struct list link;
	struct futex_waiter waiter;
};

struct futex_table *futex_table_new(void)
{
	return kalloc(sizeof(struct futex_table));
}

static bool is_past_end(struct caller *c, struct inode *inode, uint64_t offset)
{
	if (!S_ISREG(inode->mode) || page_down(offset) < (uint64_t)inode->size)
		return false;
	inode_refresh(c, inode);
	return page_down(offset) >= (uint64_t)inode->size;
}

int futex_key(struct task *t, struct futex futex, struct futex_key *key)
{
	uint64_t addr = futex.addr.raw;
	if (addr % sizeof(uint32_t))
		return -EINVAL;
	const struct vma *v = futex.shared ? mm_find(t->mm, addr) : NULL;
	if (addr >= USER_ADDRESS_END || (futex.shared && (!v || !v->prot)))
		return -EFAULT;
	if (v && v->flags & VMA_SHARED &&
	    is_past_end(&t->caller, v->file->inode, v->offset + addr - vma_start(v)))
		return -EFAULT;
	if (v && v->flags & VMA_SHARED)
		*key = (struct futex_key){ inode_primary(v->file->inode), v->offset + addr - vma_start(v) };
	else
		*key = (struct futex_key){ t->mm, addr };
	return 0;
}

static struct futex_bucket *bucket_of(struct task *t, struct futex_key key)
{
	uint64_t hash = ((uintptr_t)key.object + key.offset) * 0x9e3779b97f4a7c15ULL;
	return &t->kernel->futexes->buckets[hash >> (64 - BUCKET_BITS)];
}

int futex_hold(struct task *t, struct futex futex, struct futex_hold *hold)
{
	int err = futex_key(t, futex, &hold->key);
	if (err)
		return err;
	hold->bucket = bucket_of(t, hold->key);
	mutex_lock(&hold->bucket->lock);
	return 0;
}

void futex_release(struct futex_hold *hold)
{
	if (hold->bucket)
		mutex_unlock(&steal(hold->bucket)->lock);
}

void futex_enqueue(struct futex_hold *hold, struct futex_waiter *waiter)
{
	waiter->key = hold->key;
	list_append(&hold->bucket->waiters, &waiter->link);
}

void futex_wake_waiter(struct futex_waiter *waiter)
{
	list_remove(&waiter->link);
	sleeper_wake(&waiter->task->caller.sleeper);
}

int futex_join(struct task *t, const struct futex_wait *wait, struct futex_waiter *waiter)
{
	AUTO_HOLD hold = { 0 };
	uint32_t value;
	int err = futex_hold(t, wait->futex, &hold) ?: copy_in(t, &value, wait->futex.addr, sizeof value);
	if (err || value != wait->expected)
		return err ?: -EAGAIN;
	futex_enqueue(&hold, waiter);
	return 0;
}

/* Returns the index of the first that was woken, or else `err`. */
static int leave(struct futex_waiter *waiters, size_t count, int err)
{
	while (count--) {
		if (!list_linked(&waiters[count].link))
			err = (int)count;
		list_remove(&waiters[count].link);
	}
	return err;
}

static bool all_waiting(const struct futex_waiter *waiters, size_t count)
{
	while (count && list_linked(&waiters[count - 1].link))
		count--;
	return !count;
}

static int sleep_in_queues(struct task *t, const struct futex_waiter *waiters, size_t count,
			   uint64_t deadline)
{
	int err = 0;
	while (!err && all_waiting(waiters, count))
		err = caller_sleep(&t->caller, deadline);
	return err;
}

int futex_sleep(struct task *t, struct futex_waiter *waiters, size_t count, uint64_t deadline)
{
	return leave(waiters, count, sleep_in_queues(t, waiters, count, deadline));
}

static struct suspended_waiter *find_suspended(const struct task *t)
{
	list_for_each(suspended, &t->kernel->futexes->suspended, struct suspended_waiter, link)
		if (suspended->waiter.task == t)
			return suspended;
	return NULL;
}

void futex_forget_suspended(const struct task *t)
{
	AUTO_FREE struct suspended_waiter *suspended = find_suspended(t);
	if (!suspended)
		return;
	list_remove(&suspended->link);
	list_remove(&suspended->waiter.link);
}

static struct futex_waiter *add_suspended(struct task *t, uint32_t bitset)
{
	futex_forget_suspended(t);
	struct suspended_waiter *suspended = kalloc(sizeof *suspended);
	if (!suspended)
		return NULL;
	suspended->waiter = (struct futex_waiter){ .task = t, .bitset = bitset };
	list_append(&t->kernel->futexes->suspended, &suspended->link);
	freeze_suspend_at(t, 1);
	return &suspended->waiter;
}

/* Puts `waiter` in the queue of `model`, unless that has been woken. */
static void wait_beside(struct futex_waiter *waiter, const struct futex_waiter *model)
{
	if (waiter && list_linked(&model->link))
		futex_enqueue(&(struct futex_hold){ model->key, bucket_of(model->task, model->key) }, waiter);
}

static int wait_on_one(struct task *t, const struct futex_wait *wait, uint32_t bitset, uint64_t deadline)
{
	struct futex_waiter waiter = { .task = t, .bitset = bitset };
	struct futex_key joined = { 0 };
	const struct suspended_waiter *suspended = t->freeze.items ? find_suspended(t) : NULL;
	if (suspended) {
		wait_beside(&waiter, &suspended->waiter);
		futex_forget_suspended(t);
	} else {
		int err = futex_join(t, wait, &waiter);
		if (err)
			return err;
		joined = waiter.key;
	}
	int err = sleep_in_queues(t, &waiter, 1, deadline);
	bool is_requeued = list_linked(&waiter.link) && !futex_key_equal(waiter.key, joined);
	if (is_requeued && freeze_has_cut_short(t))
		wait_beside(add_suspended(t, bitset), &waiter);
	return leave(&waiter, 1, err);
}

/* Returns 0 if the task has no mapping of it. */
static uint64_t address_of(const struct task *t, struct futex_key key)
{
	if (key.object == t->mm)
		return key.offset;
	tree_for_each(v, &t->mm->vmas, struct vma, node) {
		bool maps_file =
			v->flags & VMA_SHARED && v->prot && inode_primary(v->file->inode) == key.object;
		if (maps_file && key.offset - v->offset < vma_size(v))
			return vma_start(v) + key.offset - v->offset;
	}
	return 0;
}

/* One that waits where its own task has no mapping comes back woken, which futex(2) allows. */
void futex_snapshot(struct snapshot *s, struct task *t)
{
	const struct suspended_waiter *saved = find_suspended(t);
	SNAP_IF(s, "requeued", saved) {
		uint32_t bitset = snap_up_to(s, "bitset", saved->waiter.bitset, UINT32_MAX);
		uint64_t addr =
			snap_number(s, "address",
				    list_linked(&saved->waiter.link) ? address_of(t, saved->waiter.key) : 0);
		bool shared = snap_flag(s, "shared", saved->waiter.key.object != t->mm);
		if (!s->loading)
			continue;
		snap_check(s, t->freeze.in_call, "requeued");
		struct futex_waiter *waiter = snapshot_made(s, add_suspended(t, bitset));
		AUTO_HOLD hold = { 0 };
		if (addr && !futex_hold(t, (struct futex){ gaddr(addr), shared }, &hold))
			futex_enqueue(&hold, waiter);
	}
}

int futex_wait(struct task *t, const struct futex_wait *waits, size_t count, uint32_t bitset,
	       uint64_t deadline)
{
	struct futex_waiter waiters[FUTEX_WAIT_MAX] __attribute__((uninitialized));
	if (!bitset)
		return -EINVAL;
	if (count == 1)
		return wait_on_one(t, waits, bitset, deadline);
	for (size_t i = 0; i < count; i++) {
		waiters[i] = (struct futex_waiter){ .task = t, .bitset = bitset };
		int err = futex_join(t, &waits[i], &waiters[i]);
		if (err)
			return leave(waiters, i, err);
	}
	return futex_sleep(t, waiters, count, deadline);
}

/* As in Linux, a count below 1 still wakes one. */
static int wake_held(struct futex_hold *hold, int count, uint32_t bitset)
{
	int woken = 0;
	list_for_each_safe(waiter, &hold->bucket->waiters, struct futex_waiter, link) {
		if (!futex_key_equal(waiter->key, hold->key) || !(waiter->bitset & bitset))
			continue;
		if (waiter->kind != WAITS_FOR_WAKE)
			return -EINVAL;
		futex_wake_waiter(waiter);
		if (++woken >= count)
			break;
	}
	return woken;
}

int futex_wake(struct task *t, struct futex futex, int count, uint32_t bitset)
{
	AUTO_HOLD hold = { 0 };
	return !bitset ? -EINVAL : futex_hold(t, futex, &hold) ?: wake_held(&hold, count, bitset);
}

int futex_requeue(struct task *t, struct futex from, struct futex to, int wake_count, int move_count,
		  const uint32_t *expected)
{
	AUTO_HOLD hold = { 0 };
	struct futex_hold target;
	uint32_t value;
	if (wake_count < 0 || move_count < 0)
		return -EINVAL;
	int err = futex_key(t, to, &target.key) ?: futex_hold(t, from, &hold);
	if (!err && expected)
		err = copy_in(t, &value, from.addr, sizeof value) ?: value == *expected ? 0 : -EAGAIN;
	if (err)
		return err;
	/* Nothing is read from the target, so its bucket need not be locked. */
	target.bucket = bucket_of(t, target.key);
	struct list moved = { 0 };
	int count = 0;
	list_for_each_safe(waiter, &hold.bucket->waiters, struct futex_waiter, link) {
		if (!futex_key_equal(waiter->key, hold.key) || waiter->kind != WAITS_FOR_WAKE)
			continue;
		if (count - wake_count >= move_count)
			break;
		if (count++ < wake_count) {
			futex_wake_waiter(waiter);
			continue;
		}
		list_remove(&waiter->link);
		list_append(&moved, &waiter->link);
	}
	list_for_each_safe(waiter, &moved, struct futex_waiter, link) {
		list_remove(&waiter->link);
		futex_enqueue(&target, waiter);
	}
	return count;
}

static int32_t sign_extend_12(uint32_t bits)
{
	return (int32_t)(bits << 20) >> 20;
}

static uint32_t apply(uint32_t operation, uint32_t old)
{
	uint32_t operand = sign_extend_12(operation >> 12);
	if (operation >> 28 & FUTEX_OP_OPARG_SHIFT)
		operand = 1U << (operand & 31);
	const uint32_t results[] = { [FUTEX_OP_SET] = operand,
				     [FUTEX_OP_ADD] = old + operand,
				     [FUTEX_OP_OR] = old | operand,
				     [FUTEX_OP_ANDN] = old & ~operand,
				     [FUTEX_OP_XOR] = old ^ operand };
	return results[operation >> 28 & 7];
}

static bool passes(uint32_t operation, int32_t old)
{
	int32_t operand = sign_extend_12(operation);
	switch (operation >> 24 & 15) {
	case FUTEX_OP_CMP_EQ:
		return old == operand;
	case FUTEX_OP_CMP_NE:
		return old != operand;
	case FUTEX_OP_CMP_LT:
		return old < operand;
	case FUTEX_OP_CMP_LE:
		return old <= operand;
	case FUTEX_OP_CMP_GT:
		return old > operand;
	default:
		return old >= operand;
	}
}

int futex_wake_op(struct task *t, struct futex first, int first_count, struct futex second, int second_count,
		  uint32_t operation)
{
	struct futex_key key;
	int err = futex_key(t, first, &key) ?: futex_key(t, second, &key);
	if (err)
		return err;
	if ((operation >> 28 & 7) > FUTEX_OP_XOR || (operation >> 24 & 15) > FUTEX_OP_CMP_GE)
		return -ENOSYS;
	uint32_t old = 0;
	for (long seen; (seen = mm_compare_exchange(t->mm, second.addr, old, apply(operation, old))) != old;
	     old = seen)
		if (seen < 0 || t->caller.killed)
			return -EFAULT;
	int woken = futex_wake(t, first, first_count, FUTEX_BITSET_MATCH_ANY);
	if (woken < 0 || !passes(operation, (int32_t)old))
		return woken;
	int more = futex_wake(t, second, second_count, FUTEX_BITSET_MATCH_ANY);
	return more < 0 ? more : woken + more;
}
