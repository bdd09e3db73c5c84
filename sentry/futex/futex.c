/* The plain futex operations: FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE and FUTEX_WAKE_OP. */
#include <linux/futex.h>

#include "common/heap.h"
#include "fs/inode.h"
#include "sentry/futex/queue.h"
#include "sentry/mm.h"

enum { BUCKET_BITS = 8 };

struct futex_table {
	struct futex_bucket buckets[1 << BUCKET_BITS];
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

int futex_sleep(struct task *t, struct futex_waiter *waiters, size_t count, uint64_t deadline)
{
	int err = 0;
	while (!err && all_waiting(waiters, count))
		err = caller_sleep(&t->caller, deadline);
	return leave(waiters, count, err);
}

int futex_wait(struct task *t, const struct futex_wait *waits, size_t count, uint32_t bitset,
	       uint64_t deadline)
{
	struct futex_waiter waiters[FUTEX_WAIT_MAX] __attribute__((uninitialized));
	if (!bitset)
		return -EINVAL;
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
