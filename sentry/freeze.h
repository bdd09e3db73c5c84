/* Freezing every task, for a snapshot. A frozen task has all its state in its struct: it is outside guest
 * code, and either between calls or in one that can be made again.
 *
 * A call that the freeze interrupts is suspended. It is made again after the thaw, or after a restore, with
 * its first deadline and without what it has transferred already. The guest sees no EINTR. */
#pragma once

#include "base/wait.h"
#include "common/loop.h"

struct caller;
struct kernel;
struct socket;
struct task;

struct freezer {
	bool active;
	struct wait_queue thawed;
	struct timer *check; /* its owner calls kernel_freeze_step from it; NULL if no snapshot is wanted */
	size_t kernel_tasks; /* see container_kernel_task */
};

/* A task's part in it. */
struct freeze_state {
	bool asked, parked;
	bool in_call; /* a suspended one */

	/* How far that call has got, beside caller.transferred. */
	uint64_t items;		  /* the messages, requests or events that it has done with */
	struct socket *lingering; /* a reference to the one that its close waits for, or NULL */
};

/* Each keeps the kernel lock. A step asks the tasks that are not frozen yet, and returns whether all are. If
 * not, *late is one that is not, or NULL. */
bool kernel_freeze_step(struct kernel *k, struct task **late);
void kernel_thaw(struct kernel *k);

/* Starts the freeze, in the name of a task that has come to the input that a snapshot waits for. */
void freeze_for_input(struct caller *c);

/* For a task's own thread, once it has been asked. Each may sleep. The second takes the result of a call, and
 * returns whether to make the call again. */
void freeze_between_calls(struct task *t);
bool freeze_in_call(struct task *t, long result);

/* For a call that has part of its result. The first says whether the freeze has stopped it. If so, it returns
 * what the second gives, and starts from freeze.items when it is made again. */
bool freeze_has_cut_short(const struct task *t);
long freeze_suspend_at(struct task *t, uint64_t items);

/* The same for bytes: takes what this attempt has moved, or its error. Gives the total, or -ERESTARTNOINTR if
 * the call is to go on after caller.transferred bytes. */
ssize_t freeze_conclude_transfer(struct task *t, ssize_t moved);

/* Waits for the thaw, in a suspended call. */
void freeze_resume_call(struct task *t);
