/* The event loop's callbacks may not drop the kernel lock. Work that does is a chore: they schedule it, and
 * it runs on the same thread, between turns. */
#pragma once

#include "common/loop.h"
#include "sentry/kernel.h"

/* Zeroed but for `kernel`, it has none. */
struct agenda {
	struct kernel *kernel;
	struct list due;
	struct timer prompt;
};

struct chore {
	struct agenda *agenda;
	void (*run)(struct chore *chore); /* may free it, once it is cancelled */
	struct list link;
};

/* Each may be called on any thread, and keeps the kernel lock. */
void chore_schedule(struct chore *chore);
void chore_cancel(struct chore *chore);

/* One turn of the event loop, and then the chores that are due. */
void agenda_turn(struct agenda *agenda);
