/* Sleeping, wait queues and sleeping locks. */
#include "base/wait.h"

#include <linux/futex.h>

#include "base/caller.h"

int sleeper_sleep(struct sleeper *s, uint64_t deadline)
{
	s->sleeps++;
	core.sleeps++;
	if (deadline < FOREVER && monotonic_now() >= deadline)
		return -ETIMEDOUT;
	struct timespec at = timespec_from_ns(deadline);
	if (s->before_sleep)
		s->before_sleep(s);
	s->asleep = true;
	core.awake--;
	int err = UNLOCKED(
		host_futex(&s->asleep, FUTEX_WAIT_BITSET_PRIVATE, true, deadline < FOREVER ? &at : NULL));
	bool woken = !atomic_exchange(&s->asleep, false);
	core.awake += !woken;
	return err == -ETIMEDOUT && !woken ? err : 0;
}

void sleeper_wake(struct sleeper *s)
{
	if (!atomic_exchange(&s->asleep, false))
		return;
	core.awake++;
	kernel_wake_on_unlock(&s->asleep);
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
