/* Work that a task does on its own thread, between two runs of the guest: Linux's task_work. Queueing some
 * interrupts the task as a signal would, and most calls then restart. */
#pragma once

#include "common/list.h"

struct task;

struct task_work {
	struct list link;
	struct task *task;
	void (*run)(struct task_work *work); /* may sleep, and may free the work */
};

/* A task's own. Zeroed, it has none. */
struct task_works {
	struct list parked, queued;
	bool attended;	/* it will look at its queue soon, and need not be interrupted */
	bool abandoned; /* it is exiting or in exec, so each work is to give up when it is run */
};

/* Each keeps the kernel lock. A parked work runs only once it is queued, or abandoned. */
void task_work_park(struct task_work *work);
void task_work_queue(struct task_work *work);

static inline bool task_work_interrupts(const struct task_works *works)
{
	return !works->attended && !list_empty(&works->queued);
}

/* The rest are for the task itself. The first sets `attended`, and returns what it was. */
bool task_work_attend(struct task *t, bool attended);
void task_work_run(struct task *t);
void task_work_abandon(struct task *t);
