/* The futex operations, for the futex syscalls and for a task's exit. Every call may sleep, and returns what
 * futex(2) would. */
#pragma once

#include "sentry/task.h"

struct futex_table *futex_table_new(void); /* NULL for ENOMEM */

struct futex {
	gaddr_t addr;
	bool shared; /* not FUTEX_PRIVATE_FLAG: it is named by its file and offset, if it has them */
};

struct futex_wait {
	struct futex futex;
	uint32_t expected;
};

enum { FUTEX_WAIT_MAX = 128 };

/* Waits on any of `count` futexes. Returns the index of the one that was woken, -EINTR, or another errno. */
int futex_wait(struct task *t, const struct futex_wait *waits, size_t count, uint32_t bitset,
	       uint64_t deadline);
int futex_wake(struct task *t, struct futex futex, int count, uint32_t bitset);
int futex_wake_op(struct task *t, struct futex first, int first_count, struct futex second, int second_count,
		  uint32_t operation);

/* With `expected`, only if `from` still holds that. */
int futex_requeue(struct task *t, struct futex from, struct futex to, int wake_count, int move_count,
		  const uint32_t *expected);

/* Locks whose word names their owner. The host schedules, so no priority is inherited. */
int futex_lock_pi(struct task *t, struct futex futex, uint64_t deadline, bool try);
int futex_unlock_pi(struct task *t, struct futex futex);
int futex_wait_requeue_pi(struct task *t, struct futex_wait wait, struct futex lock, uint64_t deadline);
int futex_requeue_pi(struct task *t, struct futex_wait from, struct futex lock, int move_count);

/* The task is leaving its address space: releases the locks that it holds, and clears its tid word. */
void futex_task_exit(struct task *t);
