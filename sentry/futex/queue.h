/* The hash buckets in which futex waiters queue, for futex.c and owned.c. A bucket's lock makes reading a
 * word and joining its queue one step. The lists themselves are under the kernel lock, so a waiter may leave
 * without it. */
#pragma once

#include "sentry/futex.h"

struct futex_key {
	const void *object; /* an address space or an inode, which is only compared */
	uint64_t offset;
};

struct futex_bucket {
	struct mutex lock;
	struct list waiters;
};

struct futex_waiter {
	struct list link; /* unlinked once it is woken */
	struct futex_key key;
	uint32_t bitset;
	struct task *task;
	enum { WAITS_FOR_WAKE, WAITS_FOR_LOCK, WAITS_FOR_REQUEUE } kind;
	struct futex_key lock_key; /* where WAITS_FOR_REQUEUE may be sent */
};

/* A futex whose bucket is locked. */
struct futex_hold {
	struct futex_key key;
	struct futex_bucket *bucket;
};

/* Returns 0, -EINVAL or -EFAULT. */
int futex_key(struct task *t, struct futex futex, struct futex_key *key);
int futex_hold(struct task *t, struct futex futex, struct futex_hold *hold);
void futex_release(struct futex_hold *hold);
#define AUTO_HOLD __attribute__((cleanup(futex_release))) struct futex_hold

static inline bool futex_key_equal(struct futex_key a, struct futex_key b)
{
	return a.object == b.object && a.offset == b.offset;
}

void futex_enqueue(struct futex_hold *hold, struct futex_waiter *waiter);
void futex_wake_waiter(struct futex_waiter *waiter);

/* Queues the waiter if the word holds what it expects. Returns 0, -EAGAIN or another errno. */
int futex_join(struct task *t, const struct futex_wait *wait, struct futex_waiter *waiter);

/* Sleeps until one of them is woken, and dequeues all. Returns its index, -ETIMEDOUT or -EINTR. */
int futex_sleep(struct task *t, struct futex_waiter *waiters, size_t count, uint64_t deadline);

/* Ends the wait that a freeze has suspended, if the task has one. */
void futex_forget_suspended(const struct task *t);
