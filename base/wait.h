/* Wait queues and mutexes, for all kernel code that blocks. Test, sleep on a queue, and test again. The
 * kernel lock makes that free of races, provided that it is not dropped between the test and the sleep. Any
 * wake-up may be spurious. */
#pragma once

#include "base/core.h"
#include "common/clock.h"

struct caller;

/* A thread of the sentry, as something that sleeps. Zeroed, it is ready for use. */
struct sleeper {
	_Atomic uint32_t state; /* 0 while it is awake */
	int spin_penalty, spins_to_skip;
	bool brief;				 /* its last sleep was a short one */
	void (*before_sleep)(struct sleeper *s); /* may be NULL; keeps the kernel lock */
	uint64_t sleeps;
};

/* Drops the kernel lock until sleeper_wake or the deadline. Returns 0 or -ETIMEDOUT. */
int sleeper_sleep(struct sleeper *s, uint64_t deadline);
void sleeper_wake(struct sleeper *s);
bool sleeper_asleep(const struct sleeper *s); /* and not yet woken */

/* While this is on, and processors are few, a thread that this one wakes may be left asleep for up to a
 * millisecond. Two tasks that mostly make calls get more done in turns, each with two processors, than side
 * by side with one. Sleeping turns it off. Needs no kernel lock. */
void wakes_postpone(bool on);

/* Zeroed, a queue is empty. */
struct wait_queue {
	struct list entries;
};

/* `wake` runs under the kernel lock and keeps it; it may remove its own entry but no other. `events`
 * are the POLL bits that may have turned on, or 0 for any. */
struct wait_entry {
	struct list link;
	void (*wake)(struct wait_entry *entry, uint32_t events);
	void *owner;
};

void wait_add(struct wait_queue *q, struct wait_entry *entry);
void wait_remove(struct wait_entry *entry); /* does nothing if it is on no queue */
void wait_wake(struct wait_queue *q, uint32_t events);

/* Each sleeps once, and returns 0, -ETIMEDOUT or -EINTR: for a signal to act on, or, in wait_killable,
 * only for a fatal one. The caller keeps the queue alive. */
int caller_sleep(struct caller *c, uint64_t deadline);
int wait_until(struct caller *c, struct wait_queue *q, uint64_t deadline);
int wait_killable(struct caller *c, struct wait_queue *q);

static inline int wait_interruptible(struct caller *c, struct wait_queue *q)
{
	return wait_until(c, q, FOREVER);
}

/* For waits that the guest cannot prolong. */
void wait_uninterruptible(struct wait_queue *q);

/* A sleeping lock, for state that must hold still while the kernel lock is dropped. Taking it may drop
 * the kernel lock. Never hold it while waiting for the guest. Zeroed, it is free. */
struct mutex {
	bool held;
	struct wait_queue waiters;
};

struct mutex *mutex_lock(struct mutex *m); /* returns m */
void mutex_unlock(struct mutex *m);

static inline void mutex_cleanup(struct mutex **m)
{
	if (*m)
		mutex_unlock(*m);
}

/* Holds `m` to the end of the scope. */
#define WITH_MUTEX(m) __attribute__((unused)) AUTO(mutex) held_mutex = mutex_lock(m)
