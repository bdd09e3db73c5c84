/* Passes control between a guest thread and the sentry's thread that serves it, on the seccomp platform.
 *
 * Ordinarily the two share a processor, and the doorbell switches between them. While calls come fast and a
 * processor is free, each instead keeps a processor and spins on the mailbox, which is ten times quicker.
 * Either stops spinning after a short while, so an idle sandbox uses no CPU.
 *
 * The guest can write any state to the mailbox. That can stall the guest, but cannot prolong the sentry's
 * spinning. */
#include "platform/seccomp/seccomp.h"

/* Leaves this processor to the guest. With few to choose from, the host would often wake it on this one
 * even if another is idle. */
static void leave_processor(void)
{
	enum { FEW_PROCESSORS = 4 };
	int current = sched_getcpu();
	if (core.cpu_count > FEW_PROCESSORS || current < 0)
		return;
	cpu_set_t others = core.cpus;
	CPU_CLR(current, &others);
	host_sched_setaffinity(&others);
	host_sched_setaffinity(&core.cpus);
}

static int answer(struct context *c, bool spinning)
{
	struct mailbox *mailbox = mailbox_of(c);
	mailbox->stop_spinning = false;
	bool ringing =
		atomic_exchange(&mailbox->state, spinning ? HANDOFF_SENTRY_SPINS : HANDOFF_SENTRY_SLEEPS) ==
		HANDOFF_GUEST_SLEEPS;
	if (!c->bell.held && ringing && doorbell_wait(&c->bell))
		return -ESRCH;
	if (!c->bell.held)
		return 0;
	mailbox->woke = false;
	if (spinning) {
		leave_processor();
		doorbell_answer_elsewhere(&c->bell, (int64_t)context_slot_addr(c));
	} else {
		doorbell_answer(&c->bell, (int64_t)context_slot_addr(c));
	}
	return 0;
}

/* Returns whether the thread has posted. */
static bool spin_for_call(struct context *c, uint64_t start)
{
	enum { SPINS_PER_LOOK = 32 };
	struct mailbox *mailbox = mailbox_of(c);
	uint8_t state = HANDOFF_SENTRY_SPINS;
	uint64_t now = start, looked = start;
	for (unsigned spins = 1; state == HANDOFF_SENTRY_SPINS; spins++) {
		cpu_relax();
		state = mailbox->state;
		if (spins % SPINS_PER_LOOK)
			continue;
		looked = now;
		now = monotonic_now();
		if (now - start >= SPIN_IDLE_NS && mailbox->woke)
			wakes_postpone(false);
		if (now - start < SPIN_MAX_NS && spin_policy_has_room(now))
			continue;
		if (state == HANDOFF_SENTRY_SPINS &&
		    atomic_compare_exchange_strong(&mailbox->state, &state, HANDOFF_SENTRY_SLEEPS))
			state = HANDOFF_SENTRY_SLEEPS;
	}
	bool guest_starved = state == HANDOFF_SENTRY_SLEEPS && !mailbox->woke && now - start >= SPIN_MAX_NS;
	if (guest_starved || state == HANDOFF_GUEST_SLEEPS) { /* or the sentry's thread was starved */
		now = monotonic_now();
		spin_policy_back_off(c, now, now - (guest_starved ? start : looked));
	}
	return state == HANDOFF_GUEST_SPINS || state == HANDOFF_GUEST_SLEEPS;
}

/* A ring with nothing posted is a repeat: a kick or a host SIGSTOP lost the answer. */
static int await_ring(struct context *c)
{
	while (!doorbell_wait(&c->bell)) {
		if (mailbox_of(c)->state == HANDOFF_GUEST_SLEEPS)
			return 0;
		doorbell_answer(&c->bell, (int64_t)context_slot_addr(c));
	}
	return -ESRCH;
}

int handoff_to_guest(struct context *c, int64_t result)
{
	uint64_t start = monotonic_now();
	bool spinning = spin_policy_decide(c, start, result), moves = spinning && c->bell.held;
	int err = answer(c, spinning);
	if (moves) {
		uint64_t began = start;
		spin_policy_note_move(c, began, start = monotonic_now());
	}
	if (!err && !(spinning && spin_for_call(c, start))) {
		wakes_postpone(false);
		if (spinning)
			spin_policy_end(c);
		err = await_ring(c);
	}
	if (!moves || c->bell.held) /* otherwise the time includes waking it */
		spin_policy_note_call(c, monotonic_now() - start);
	return err;
}

void handoff_stop_spinning(struct context *c)
{
	spin_policy_end(c);
	if (!c->bell.held)
		mailbox_of(c)->stop_spinning = true;
}

bool handoff_is_parked(struct context *c)
{
	return c->bell.held || !doorbell_check(&c->bell);
}
