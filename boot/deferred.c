/* Runs the control server's deferred work between turns of the event loop. */
#include "boot/deferred.h"

void deferred_schedule(struct deferred_work *work)
{
	if (!list_linked(&work->link))
		list_append(&work->queue->due, &work->link);
	loop_wake();
}

void deferred_cancel(struct deferred_work *work)
{
	list_remove(&work->link);
}

void deferred_run_once(struct deferred_queue *queue)
{
	if (!list_empty(&queue->due)) /* then the loop must not sleep */
		timer_start(&queue->wake_up, monotonic_now());
	kernel_run_once(queue->kernel);

	/* One that is scheduled from here on waits for the next turn, so that none can starve the loop. */
	struct deferred_work last = { 0 };
	list_append(&queue->due, &last.link);
	for (struct deferred_work *work;
	     (work = list_first(&queue->due, struct deferred_work, link)) != &last;) {
		deferred_cancel(work);
		work->run(work);
	}
	deferred_cancel(&last);
}
