/* The kernel lock: a futex that spins first, since it is held for less time than a sleep takes. */
#include "base/core.h"

#include <linux/futex.h>

#include "base/changes.h"
#include "base/x86_64.h"
#include "hostfilter/host.h"

enum { FREE, HELD, CONTENDED };
enum { SPINS_BEFORE_SLEEP = 400, DEFERRED_WAKES_MAX = 8 };

struct core core;

static _Thread_local _Atomic uint32_t *deferred[DEFERRED_WAKES_MAX];
static _Thread_local size_t deferred_count;
static _Thread_local struct unlocked_work *pending_work;

void kernel_lock(void)
{
	for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
		uint32_t seen = atomic_load_explicit(&core.lock, memory_order_relaxed);
		if (seen == FREE && atomic_compare_exchange_weak(&core.lock, &seen, HELD))
			return;
		cpu_relax();
	}
	while (atomic_exchange(&core.lock, CONTENDED) != FREE)
		host_futex(&core.lock, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

void kernel_unlock(void)
{
	changes_follow_host();
	if (atomic_exchange(&core.lock, FREE) == CONTENDED)
		host_futex(&core.lock, FUTEX_WAKE_PRIVATE, 1, NULL);
	/* A word may have been freed by now. That is a spurious wake-up, which every sleeper allows for. */
	while (deferred_count)
		host_futex(deferred[--deferred_count], FUTEX_WAKE_PRIVATE, 1, NULL);
	while (pending_work) {
		struct unlocked_work *work = pending_work;
		pending_work = work->next;
		work->run(work);
	}
}

void kernel_run_on_unlock(struct unlocked_work *work)
{
	work->next = pending_work;
	pending_work = work;
}

void kernel_wake_on_unlock(_Atomic uint32_t *word)
{
	if (deferred_count < DEFERRED_WAKES_MAX)
		deferred[deferred_count++] = word;
	else
		host_futex(word, FUTEX_WAKE_PRIVATE, 1, NULL);
}

static void note_host_event(void)
{
	core.host_busy_ns = deadline_after(NS_PER_MS);
	core.host_generation++;
}

void core_start_loop(void)
{
	loop_init((struct loop_hooks){ kernel_unlock, kernel_lock, note_host_event });
}
