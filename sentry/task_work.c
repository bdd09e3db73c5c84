/* Queues and runs the deferred work of a task, for io_uring. */
#include "sentry/task_work.h"

#include "sentry/lifecycle.h"
#include "sentry/signal/internal.h"

void task_work_park(struct task_work *work)
{
	list_remove(&work->link);
	list_append(&work->task->works.parked, &work->link);
}

void task_work_queue(struct task_work *work)
{
	struct task *t = work->task;
	list_remove(&work->link);
	list_append(&t->works.queued, &work->link);
	if (t->works.attended)
		sleeper_wake(&t->caller.sleeper);
	else
		task_interrupt(t);
}

bool task_work_attend(struct task *t, bool attended)
{
	bool before = t->works.attended;
	t->works.attended = attended;
	signal_recheck(t);
	t->caller.interrupted |= t->freeze.asked; /* io_uring_enter comes here each time that it wakes */
	return before;
}

static bool run_first(struct list *works)
{
	struct task_work *work = list_first(works, struct task_work, link);
	if (!work)
		return false;
	list_remove(&work->link);
	work->run(work);
	return true;
}

/* Work can queue more without end, so only so much is run before the task looks at its signals again. */
void task_work_run(struct task *t)
{
	enum { BATCH = 256 };
	bool before = task_work_attend(t, true);
	int done = 0;
	while (done < BATCH && run_first(&t->works.queued))
		done++;
	if (done == BATCH)
		UNLOCKED(0);
	task_work_attend(t, before);
}

void task_work_abandon(struct task *t)
{
	t->works.abandoned = t->works.attended = true;
	while (run_first(&t->works.queued) || run_first(&t->works.parked))
		continue;
	t->works.abandoned = t->works.attended = false;
}
