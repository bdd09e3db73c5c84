/* The sentry's side of the stub's cache (platform/stub/cache.h), with which a thread makes whole runs of
 * calls without crossing to the sentry.
 *
 * The cache is never the only record of anything but its log. While a task is in the sentry the log is empty,
 * and the kernel's own structures are whole. While it runs, whoever needs its descriptors or its signal state
 * first recalls the cache, which replays the log. */
#pragma once

#include "sentry/task.h"

/* For the task's run loop: just before its guest runs, and just after. Publishing keeps the kernel lock. */
void cache_publish(struct task *t);
void cache_collect(struct task *t, const struct trap *trap);

/* Makes a syscall, and leaves in the cache what the next calls are likely to need. */
long cache_dispatch(struct task *t, uint64_t number, const struct sysargs *a);

/* Replays the log of a task that may be running, and closes its cache until it next enters the sentry. Keeps
 * the kernel lock. */
void cache_recall(struct task *t);

/* A task, or with NULL something else, is about to look at files. Whatever another task's stub has logged
 * takes effect first. Keeps the kernel lock. */
void cache_begin_turn(struct kernel *k, const struct task *t);

/* Recalls the cache before a look at the signal actions or masks of a process. */
void cache_recall_signals(const struct process *p);

/* Recalls every task's cache, ends its answers, and closes the files that it holds open. For whoever is about
 * to ask which files are open, or to change what all answers depend on. */
void cache_release_all(struct kernel *k);

/* For the event loop: releases the caches of the tasks that have made no call for a while. */
void cache_sweep(struct kernel *k);

/* Tells the context how much its stub has written to the cache, before a vfork child borrows both. */
void cache_note_written(struct task *t);

/* The task is about to leave its context. */
void cache_end(struct task *t);
