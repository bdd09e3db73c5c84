/* The kernel lock, and the little state that belongs to the sentry process and not to a kernel object.
 *
 * The lock is held by default. It is dropped around sleeps, slow host calls and guest-memory copies:
 * across a drop, hold a reference to what you still need, and check the state again afterwards. */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "common/heap.h"
#include "common/list.h"
#include "common/loop.h"

extern struct core {
	_Atomic uint32_t lock;
	struct quota output; /* bytes to the host's standard streams; a limit of 0 is none */
	unsigned limits_hit; /* a bit for each enum limit */
	uint64_t last_id;
	uint64_t host_generation; /* rises when the guest may have seen a host change: see fs/cache_validity.h
				   */
	_Alignas(64) _Atomic int awake; /* threads that are not asleep, the loop aside; read unlocked */
	uint64_t sleeps;		/* of all sleepers together */
	_Atomic uint64_t host_busy_ns;	/* until then, the loop and some peer on the host need a processor */
	_Atomic uint64_t claimed_ns;	/* until then, sleepers do not spin: a busy task wants the CPU */
	int cpu_count;
	cpu_set_t cpus;
	_Alignas(64) struct launcher_line *launcher;
	struct list sockets_in_flight; /* Unix sockets that are being passed, across all namespaces */
	size_t files_in_flight, collection_debt; /* see net/unix/garbage.c */
	struct unix_gateway *unix_gateway;	 /* or NULL */
} core;

/* Makes this thread the kernel's event loop. Call it before lockdown, and before any other thread exists. */
void core_start_loop(void);

void kernel_lock(void);
void kernel_unlock(void);

/* Evaluates `expression` without the kernel lock. */
#define UNLOCKED(expression)                             \
	({                                               \
		kernel_unlock();                         \
		__auto_type unlocked_value = expression; \
		kernel_lock();                           \
		unlocked_value;                          \
	})

/* Wakes the thread that sleeps on a futex word, as soon as this one drops the lock that it will need. */
void kernel_wake_on_unlock(_Atomic uint32_t *word);

/* Slow work that comes up where the lock must be kept. This thread runs it once it has next dropped the lock.
 */
struct unlocked_work {
	void (*run)(struct unlocked_work *work);
	struct unlocked_work *next;
};

void kernel_run_on_unlock(struct unlocked_work *work);

/* A number that is never 0 and never given twice: for inodes, cookies and cache keys. */
static inline uint64_t unique_id(void)
{
	return ++core.last_id;
}
