/* The event loop's callbacks may not drop the kernel lock. They defer the work that does: it runs on the same
 * thread, between turns of the loop. */
#pragma once

#include "common/loop.h"
#include "sentry/kernel.h"

/* Zeroed but for `kernel`, it has none. */
struct deferred_queue {
	struct kernel *kernel;
	struct list due;
	struct timer wake_up;
};

struct deferred_work {
	struct deferred_queue *queue;
	void (*run)(struct deferred_work *work); /* may free it, once it is cancelled */
	struct list link;
};

/* Each may be called on any thread, and keeps the kernel lock. */
void deferred_schedule(struct deferred_work *work);
void deferred_cancel(struct deferred_work *work);

/* One turn of the event loop, and then the work that is due. */
void deferred_run_once(struct deferred_queue *queue);
