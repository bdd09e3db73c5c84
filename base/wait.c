/* Sleeping, wait queues and sleeping locks. */
#include "base/wait.h"

#include <linux/futex.h>

#include "base/caller.h"
#include "base/x86_64.h"

#define DOZE_NS (60 * NS_PER_US)

enum { AWAKE, DOZING, ASLEEP };
enum { DOZES_SKIPPED_MAX = 64 };

/* Waking a thread on an idle processor takes longer than many waits do, so a sleeper first spins if a
 * processor is free. Each time that is wasted, it skips twice as many chances. */
static void doze(struct sleeper *s, uint64_t deadline)
{
	if (s->dozes_to_skip || core.awake > core.cpu_count || core.cpu_count == 1) {
		s->dozes_to_skip -= !!s->dozes_to_skip;
		return;
	}
	deadline = MIN(deadline, deadline_after(DOZE_NS));
	while (s->state == DOZING && core.awake <= core.cpu_count && monotonic_now() < deadline)
		cpu_relax();
	s->doze_penalty = s->state == DOZING ? MIN(2 * s->doze_penalty + 1, DOZES_SKIPPED_MAX) : 0;
	s->dozes_to_skip = s->doze_penalty;
}

static int sleep_unlocked(struct sleeper *s, uint64_t deadline)
{
	doze(s, deadline);
	uint32_t dozing = DOZING;
	if (!atomic_compare_exchange_strong(&s->state, &dozing, ASLEEP))
		return 0;
	core.awake--;
	struct timespec at = timespec_from_ns(deadline);
	return host_futex(&s->state, FUTEX_WAIT_BITSET_PRIVATE, ASLEEP, deadline < FOREVER ? &at : NULL);
}

int sleeper_sleep(struct sleeper *s, uint64_t deadline)
{
	if (deadline < FOREVER && monotonic_now() >= deadline)
		return -ETIMEDOUT;
	s->sleeps++;
	core.sleeps++;
	if (s->before_sleep)
		s->before_sleep(s);
	s->state = DOZING;
	int err = UNLOCKED(sleep_unlocked(s, deadline));
	bool woken = atomic_exchange(&s->state, AWAKE) == AWAKE;
	core.awake += !woken;
	return err == -ETIMEDOUT && !woken ? err : 0;
}

void sleeper_wake(struct sleeper *s)
{
	if (atomic_exchange(&s->state, AWAKE) != ASLEEP)
		return;
	core.awake++;
	kernel_wake_on_unlock(&s->state);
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

void wait_add_caller(struct wait_queue *q, struct wait_entry *entry, struct caller *c)
{
	*entry = (struct wait_entry){ .wake = wake_sleeper, .owner = &c->sleeper };
	wait_add(q, entry);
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
	return c->interrupted ? -EINTR : sleeper_sleep(&c->sleeper, deadline);
}

int wait_until(struct caller *c, struct wait_queue *q, uint64_t deadline)
{
	return c->interrupted ? -EINTR : sleep_on(q, &c->sleeper, deadline);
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
