/* Chores. */
#include "boot/deferred.h"

void chore_schedule(struct chore *chore)
{
	if (!list_linked(&chore->link))
		list_append(&chore->agenda->due, &chore->link);
	loop_wake();
}

void chore_cancel(struct chore *chore)
{
	list_remove(&chore->link);
}

static void on_prompt(struct timer *timer)
{
}

void agenda_turn(struct agenda *agenda)
{
	agenda->prompt.fire = on_prompt;
	if (!list_empty(&agenda->due)) /* then the loop must not sleep */
		timer_start(&agenda->prompt, monotonic_now());
	kernel_turn(agenda->kernel);

	/* One that is scheduled from here on waits for the next turn, so that none can starve the loop. */
	struct chore last = { 0 };
	list_append(&agenda->due, &last.link);
	for (struct chore *chore; (chore = list_first(&agenda->due, struct chore, link)) != &last;) {
		chore_cancel(chore);
		chore->run(chore);
	}
	chore_cancel(&last);
}
