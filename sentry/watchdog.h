/* The kernel's half of the watch on memory and CPU time. While a task runs, it asks the launcher to take a
 * sample, and the launcher's answer says when to ask again. While none runs, neither side wakes. */
#pragma once

#include "base/launcher.h"
#include "common/loop.h"

struct watchdog {
	struct timer timer;
	struct launcher_listener answers;
	uint64_t interval_ns;
	bool asleep;
};

/* Until it is started, it does nothing. */
void watchdog_start(struct watchdog *w, uint64_t interval_ns);

void watchdog_wake(struct watchdog *w);

/* A task is about to run guest code. */
static inline void watchdog_note_run(struct watchdog *w)
{
	if (w->asleep)
		watchdog_wake(w);
}
