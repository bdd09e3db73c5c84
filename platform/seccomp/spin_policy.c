/* Decides, for handoff.c, when the sentry spins for a guest thread's next call and when it sleeps. These
 * heuristics affect only speed, and run without the kernel lock. */
#include "platform/seccomp/seccomp.h"

#define BUSY_GAP_NS (150 * NS_PER_US) /* calls are fast while they are, on average, closer than this */
#define RING_MIN_NS (4 * NS_PER_US)
#define WASTED_MOVE_NS (150 * NS_PER_US)
#define QUEUED_NS (500 * NS_PER_US) /* a longer wait for a processor means that another thread had it */
#define BACKOFF_MIN_NS (250 * NS_PER_US)
#define BACKOFF_MAX_NS (128 * NS_PER_MS)
#define BACKOFF_REPEAT_NS (3 * NS_PER_MS)

/* A task that makes a few calls without waiting is likely to make enough to pay for a second processor. After
 * many, it has the better claim to one. */
enum { STREAK_TO_MOVE = 4, STREAK_TO_CLAIM = 32 };

/* A sandbox that makes fewer calls in all gains nothing, and is likely one of many that are starting. */
enum { RINGS_BEFORE_SPINNING = 500 };

/* A task whose calls return nothing this many times in a row may be polling for a task that it has just
 * woken. */
enum { CALLS_WHEN_POLLING = 16 };

static struct host_spin_stats *host_of(const struct context *c)
{
	return &c->space->platform->spin;
}

bool spin_policy_has_room(uint64_t now)
{
	return 2 * core.awake + (now < core.host_busy_ns) <= core.cpu_count;
}

/* Returns whether the period of spinning was too short to pay for the move to another processor. */
static bool end_spin_period(struct context *c, uint64_t now)
{
	uint64_t length = ns_until(now, c->spin.moved_ns);
	bool wasted = c->spin.moved_ns && length < WASTED_MOVE_NS;
	if (c->spin.moved_ns)
		host_of(c)->spun_ns += length;
	c->spin.moved_ns = 0;
	return wasted;
}

/* Stops all spinning for a while. The kernel knows only its own threads, and learns that the host is busy
 * from having to wait for a processor. That also happens now and then on an idle host, so the back-off grows
 * only if it happens again soon. */
void spin_policy_back_off(struct context *c, uint64_t now, uint64_t lost_ns)
{
	struct host_spin_stats *host = host_of(c);
	end_spin_period(c, now - lost_ns);
	bool again = atomic_exchange(&host->spun_ns, 0) < BACKOFF_REPEAT_NS;
	uint64_t growth = lost_ns < QUEUED_NS ? 2 : 8;
	host->backoff_ns = MIN(MAX(again ? growth * host->backoff_ns : host->backoff_ns / 8, BACKOFF_MIN_NS),
			       BACKOFF_MAX_NS);
	host->backoff_end_ns = now + host->backoff_ns;
}

/* Whether spinning at least doubles the guest's speed, so that it is better for other tasks to wait. */
static bool is_syscall_bound(const struct context *c)
{
	return c->spin.gap_ns < 2 * host_of(c)->ring_ns && c->spin.empty_calls < CALLS_WHEN_POLLING;
}

bool spin_policy_decide(struct context *c, uint64_t now, int64_t result)
{
	struct thread_spin_stats *spin = &c->spin;
	spin->empty_calls = result > 0 ? 0 : MIN(spin->empty_calls + 1, CALLS_WHEN_POLLING);
	bool spinning = host_of(c)->rings >= RINGS_BEFORE_SPINNING &&
			spin->streak >= STREAK_TO_MOVE + spin->extra_streak && spin->gap_ns < BUSY_GAP_NS &&
			now >= host_of(c)->backoff_end_ns && spin_policy_has_room(now);
	if (spinning && !spin->moved_ns)
		spin->moved_ns = now;
	if (!spinning && end_spin_period(c, now))
		spin_policy_back_off(c, now, 0);
	if (!spinning && spin->streak == STREAK_TO_CLAIM && is_syscall_bound(c))
		core.claimed_ns = now + SPIN_IDLE_NS;
	wakes_postpone(spinning && is_syscall_bound(c));
	return spinning;
}

void spin_policy_note_move(struct context *c, uint64_t began, uint64_t now)
{
	if (now - began >= QUEUED_NS)
		spin_policy_back_off(c, now, now - began);
}

void spin_policy_note_call(struct context *c, uint64_t gap_ns)
{
	enum { GAP_WEIGHT = 8 };
	struct host_spin_stats *host = host_of(c);
	if (c->bell.held) {
		if (host->rings < RINGS_BEFORE_SPINNING)
			host->rings++;
		if (!host->ring_ns || (gap_ns < host->ring_ns && host->ring_ns > RING_MIN_NS))
			host->ring_ns = MAX(gap_ns, RING_MIN_NS);
		gap_ns = ns_until(gap_ns, host->ring_ns);
	}
	c->spin.gap_ns = (c->spin.gap_ns * (GAP_WEIGHT - 1) + MIN(gap_ns, SPIN_MAX_NS)) / GAP_WEIGHT;
	c->spin.streak = MIN(c->spin.streak + 1, STREAK_TO_CLAIM);
}

void spin_policy_end(struct context *c)
{
	struct thread_spin_stats *spin = &c->spin;
	if (spin->moved_ns)
		spin->extra_streak = end_spin_period(c, monotonic_now()) ? STREAK_TO_CLAIM - STREAK_TO_MOVE
									 : spin->extra_streak / 2;
	spin->streak = 0;
}
