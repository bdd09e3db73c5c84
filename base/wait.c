/* Puts the sentry's threads to sleep and wakes them: the wait queues and mutexes of wait.h. */
#include "base/wait.h"

#include <linux/futex.h>

#include "base/caller.h"
#include "base/x86_64.h"

#define SPIN_NS (60 * NS_PER_US)
#define SHORT_SLEEP_NS NS_PER_MS

enum { AWAKE, SPINNING, SHORT_SLEEP, WAKE_POSTPONED, ASLEEP };
enum { SPINS_SKIPPED_MAX = 64, POSTPONED_MAX = 4 };

static _Thread_local bool postponing;
static _Thread_local _Atomic uint32_t *postponed[POSTPONED_MAX];
static _Thread_local size_t postponed_count;

/* Waking a thread on an idle processor takes longer than many waits do, so a sleeper first spins if a
 * processor is free. After each spin that ends with no wake-up, it skips twice as many spins as before. */
static void spin_for_wake(struct sleeper *s, uint64_t deadline)
{
	if (s->spins_to_skip || core.awake > core.cpu_count || core.cpu_count == 1) {
		s->spins_to_skip -= !!s->spins_to_skip;
		return;
	}
	deadline = MIN(deadline, deadline_after(SPIN_NS));
	while (s->state == SPINNING && core.awake <= core.cpu_count && monotonic_now() < deadline)
		cpu_relax();
	s->spin_penalty = s->state == SPINNING ? MIN(2 * s->spin_penalty + 1, SPINS_SKIPPED_MAX) : 0;
	s->spins_to_skip = s->spin_penalty;
}

void wakes_postpone(bool on)
{
	postponing = on;
	/* A word may have been freed by now. That is a spurious wake-up, which every sleeper allows for. */
	while (!on && postponed_count)
		host_futex(postponed[--postponed_count], FUTEX_WAKE_PRIVATE, 1, NULL);
}

static bool change_state(struct sleeper *s, uint32_t from, uint32_t to)
{
	return atomic_compare_exchange_strong(&s->state, &from, to);
}

static int block(struct sleeper *s, uint32_t state, uint64_t deadline)
{
	struct timespec at = timespec_from_ns(ns_until(deadline, clock_offsets[CLOCK_MONOTONIC]));
	return host_futex(&s->state, FUTEX_WAIT_BITSET_PRIVATE, state, deadline < FOREVER ? &at : NULL);
}

/* A sleeper that expects a short wait first sleeps for at most SHORT_SLEEP_NS. Only then may its wake-up be
 * postponed, so that a postponement never costs more than that. */
static int sleep_unlocked(struct sleeper *s, uint64_t deadline)
{
	bool hands_over = postponed_count;
	wakes_postpone(false);
	if (!hands_over && (monotonic_now() >= core.claimed_ns || 2 * core.awake <= core.cpu_count))
		spin_for_wake(s, deadline);
	uint64_t short_end = deadline_after(SHORT_SLEEP_NS);
	bool sleeps_short = s->brief && short_end < deadline && core.cpu_count > 1 &&
			    2 * (core.awake + hands_over) > core.cpu_count;
	if (!change_state(s, SPINNING, sleeps_short ? SHORT_SLEEP : ASLEEP))
		return 0;
	core.awake--;
	bool sleeps = !sleeps_short || (block(s, SHORT_SLEEP, short_end) == -ETIMEDOUT &&
					change_state(s, SHORT_SLEEP, ASLEEP));
	int err = sleeps ? block(s, ASLEEP, deadline) : 0;
	s->brief = monotonic_now() < short_end + SHORT_SLEEP_NS;
	return err;
}

int sleeper_sleep(struct sleeper *s, uint64_t deadline)
{
	if (deadline < FOREVER && monotonic_now() >= deadline)
		return -ETIMEDOUT;
	s->sleeps++;
	core.sleeps++;
	if (s->before_sleep)
		s->before_sleep(s);
	s->state = SPINNING;
	int err = UNLOCKED(sleep_unlocked(s, deadline));
	bool woken = atomic_exchange(&s->state, AWAKE) == AWAKE;
	core.awake += !woken;
	return err == -ETIMEDOUT && !woken ? err : 0;
}

void sleeper_wake(struct sleeper *s)
{
	if (postponing && 2 * (core.awake + 1) > core.cpu_count) {
		if (postponed_count < POSTPONED_MAX && change_state(s, SHORT_SLEEP, WAKE_POSTPONED))
			postponed[postponed_count++] = &s->state;
		if (s->state == WAKE_POSTPONED)
			return;
	}
	if (atomic_exchange(&s->state, AWAKE) <= SPINNING)
		return;
	core.awake++;
	kernel_wake_on_unlock(&s->state);
}

bool sleeper_asleep(const struct sleeper *s)
{
	uint32_t state = s->state;
	return state != AWAKE && state != WAKE_POSTPONED;
}

void wait_add(struct wait_queue *q, struct wait_entry *entry)
{
	list_append(&q->entries, &entry->link);
}

void wait_remove(struct wait_entry *entry)
{
	list_remove(&entry->link);
}

void wait_wake(struct wait_queue *q, uint32_t events)
{
	list_for_each_safe(entry, &q->entries, struct wait_entry, link)
		entry->wake(entry, events);
}

static void wake_sleeper(struct wait_entry *entry, uint32_t events)
{
	sleeper_wake(entry->owner);
}

static int sleep_on(struct wait_queue *q, struct sleeper *s, uint64_t deadline)
{
	struct wait_entry entry = { .wake = wake_sleeper, .owner = s };
	wait_add(q, &entry);
	int err = sleeper_sleep(s, deadline);
	wait_remove(&entry);
	return err;
}

/* A signal that arrives during a sleep shows in the next one, so that the test between them comes
 * first: as in Linux, a call that can complete is not interrupted. */
int caller_sleep(struct caller *c, uint64_t deadline)
{
	return caller_should_yield(c) ? -EINTR : sleeper_sleep(&c->sleeper, deadline);
}

int wait_until(struct caller *c, struct wait_queue *q, uint64_t deadline)
{
	return caller_should_yield(c) ? -EINTR : sleep_on(q, &c->sleeper, deadline);
}

int wait_killable(struct caller *c, struct wait_queue *q)
{
	return c->killed ? -EINTR : sleep_on(q, &c->sleeper, FOREVER);
}

void wait_uninterruptible(struct wait_queue *q)
{
	sleep_on(q, &(struct sleeper){ 0 }, FOREVER);
}

struct mutex *mutex_lock(struct mutex *m)
{
	while (m->held)
		wait_uninterruptible(&m->waiters);
	m->held = true;
	return m;
}

void mutex_unlock(struct mutex *m)
{
	m->held = false;
	struct wait_entry *first = list_first(&m->waiters.entries, struct wait_entry, link);
	if (first)
		first->wake(first, 0);
}
