/* Puts a caller to sleep until one of several files is ready, for poll and select. */
#include "fs/poll.h"

static int scan(struct caller *c, struct poll_slot *slots, size_t count)
{
	int ready = 0;
	for (struct poll_slot *slot = slots; slot < slots + count; slot++) {
		if (slot->file)
			slot->got = file_poll_for(c, slot->file, slot->want);
		ready += slot->got != 0;
	}
	return ready;
}

static void on_change(struct wait_entry *entry, uint32_t events)
{
	struct poll_slot *slot = container_of(entry, struct poll_slot, entry);
	if (poll_concerns(events, slot->want))
		sleeper_wake(&slot->caller->sleeper);
}

int poll_wait(struct caller *c, struct poll_slot *slots, size_t count, uint64_t deadline)
{
	int ready = scan(c, slots, count);
	if (ready || !deadline)
		return ready ?: c->interrupted ? -EINTR : 0;

	for (struct poll_slot *slot = slots; slot < slots + count; slot++) {
		slot->entry = (struct wait_entry){ .wake = on_change };
		slot->caller = c;
		if (slot->file && slot->file->waiters)
			wait_add(slot->file->waiters, &slot->entry);
	}
	int err = 0;
	while (!ready && !err) {
		err = caller_sleep(c, deadline);
		ready = scan(c, slots, count);
	}
	for (size_t i = 0; i < count; i++)
		wait_remove(&slots[i].entry);
	return ready || err == -ETIMEDOUT ? ready : err;
}
