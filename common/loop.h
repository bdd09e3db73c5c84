/* The event loop of the sentry, and of the launcher: timers, and readiness of host descriptors.
 *
 * In the sentry, callbacks run under the kernel lock. They may not drop it, so once a timer is stopped or a
 * watch is cancelled its callback is neither running nor about to. */
#pragma once

#include "common/clock.h"
#include "common/list.h"
#include "common/tree.h"

/* For a process with other threads. Each may be NULL. */
struct loop_hooks {
	void (*unlock)(void), (*lock)(void); /* around the loop's sleep */
	void (*host_event)(void);	     /* before the callback of a watch */
};

/* Zeroed, it works, for a process with one thread. */
extern struct loop {
	struct tree timers;
	struct list watches;
	struct poll_ring *poll_ring; /* NULL while ppoll serves */
	struct loop_hooks hooks;
	pid_t pid;	  /* of the process, and the thread id of the loop */
	uint64_t wake_ns; /* when the sleeping loop wakes unasked; 0 while it is awake or told to be */
	uint64_t blocked; /* the signals that stay blocked while the loop sleeps */
	_Atomic uint64_t next_reaping_ns; /* see loop_should_reap */
} loop;

/* Zeroed but for `fire`, a timer is stopped. One with no `fire` only ends the loop's sleep. */
struct timer {
	struct tree_node node;
	void (*fire)(struct timer *timer);
};

void timer_start(struct timer *timer, uint64_t deadline); /* moves it if it is running */
void timer_stop(struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
	return tree_linked(&timer->node);
}

static inline uint64_t timer_deadline(const struct timer *timer)
{
	return timer->node.key;
}

/* Fires every timer that is due at `now`. */
void timers_fire(uint64_t now);

/* Zeroed but for `fd` and `ready`, a watch is idle. It fires once, and is then idle again. */
struct watch {
	int fd;
	void (*ready)(struct watch *watch, uint32_t events);
	struct list link;
	uint32_t events;
	size_t slot;		      /* its place in the poll under way, counted from 1 */
	struct poll_request *request; /* or the poll that the ring has for it */
	bool half_closed;
};

void watch_arm(struct watch *watch, uint32_t events);  /* adds to the POLL bits that it waits for */
void watch_fire(struct watch *watch, uint32_t events); /* for the loop */
void watch_cancel(struct watch *watch);		       /* before its descriptor is closed */

/* Prepares the loop of a process that is about to have other threads, which wake it with SIGCHLD. */
void loop_init(struct loop_hooks hooks);

/* Has the loop wait through an io_uring, which pays where many descriptors are watched. Call it before
 * lockdown and the first turn. Returns false if the host refuses one, and ppoll goes on serving. */
bool loop_use_ring(void);

/* Sleeps until a timer, a watch, loop_wake or the death of a host child, and runs the callbacks. */
void loop_run_once(void);
void loop_wake(void);

/* Whether a child may have ended since this last said so. The host looks at every child to answer wait4. */
bool loop_should_reap(void);
