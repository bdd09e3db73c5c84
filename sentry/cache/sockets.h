/* The sentry's side of the sockets that are lent to a stub (platform/stub/sockets.h).
 *
 * A task borrows sockets only while it makes calls on them in quick succession. Its log is replayed when any
 * task enters the sentry, and otherwise within a millisecond. A loan ends when anybody looks its descriptor
 * up, so the rest of the kernel never finds a socket out of date. Nothing here drops the kernel lock. */
#pragma once

#include "sentry/task.h"

struct task_cache;

/* Some task has entered the sentry. */
void lent_sockets_replay_all(struct kernel *k);

/* The task is about to make a call, or has made it. */
void lent_sockets_before_call(struct task_cache *cache, uint64_t number);
void lent_sockets_after_call(struct task_cache *cache, uint64_t number, const struct sysargs *a);

bool lent_sockets_busy(const struct task *t); /* whether it borrows sockets just now */

/* The task is being told that a descriptor is ready, and so is likely to use it. */
void lent_sockets_expect(struct task *t, int fd);

/* The task's guest is about to run. */
void lent_sockets_publish(struct task_cache *cache);

/* Replays the log, and ends every loan. */
void lent_sockets_end(struct task_cache *cache);
