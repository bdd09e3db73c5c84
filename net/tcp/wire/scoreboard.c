/* Keeps the SACK scoreboard, a list of sent ranges, for TCP output and loss recovery. */
#include "net/tcp/wire/scoreboard.h"

#include "common/heap.h"

static void set_state(struct scoreboard *board, struct sent_range *range, enum range_state state)
{
	board->bytes[range->state] -= range->end - range->start;
	board->bytes[state] += range->end - range->start;
	range->state = state;
}

static bool insert_before(struct scoreboard *board, struct list *at, struct sent_range range)
{
	struct sent_range *copy = board->count < SENT_RANGES_MAX ? kmemdup(&range, sizeof range) : NULL;
	if (!copy)
		return false;
	list_append(at, &copy->link);
	board->count++;
	return true;
}

static void discard(struct scoreboard *board, struct sent_range *range)
{
	list_remove(&range->link);
	board->count--;
	kfree(range);
}

bool scoreboard_add(struct scoreboard *board, int64_t start, int64_t end, uint64_t now)
{
	struct sent_range range = {
		.start = start, .end = end, .sent_at = now, .serial = ++board->last_serial
	};
	/* Half of the room is kept for the splits that recovery needs. */
	if (board->count >= SENT_RANGES_MAX / 2 || !insert_before(board, &board->ranges, range))
		return false;
	board->bytes[RANGE_IN_FLIGHT] += end - start;
	return true;
}

bool scoreboard_split(struct scoreboard *board, struct sent_range *range, int64_t at)
{
	struct sent_range rest = *range;
	rest.start = at;
	if (at >= range->end)
		return true;
	if (!insert_before(board, range->link.next, rest))
		return false;
	range->end = at;
	return true;
}

void scoreboard_resend(struct scoreboard *board, struct sent_range *range, uint64_t now)
{
	set_state(board, range, RANGE_IN_FLIGHT);
	range->sent_at = now;
	range->serial = ++board->last_serial;
	range->resent = true;
}

void scoreboard_mark_lost(struct scoreboard *board, struct sent_range *range)
{
	set_state(board, range, RANGE_LOST);
}

/* The range has arrived as far as `end`. If it was resent, either copy may be the one. */
static void note_arrival(struct scoreboard *board, const struct sent_range *range, int64_t end, uint64_t now)
{
	uint64_t rtt_ns = MAX(now - range->sent_at, 1);
	if (!range->resent) {
		board->sample_ns = rtt_ns;
		board->min_rtt_ns = MIN(board->min_rtt_ns ?: rtt_ns, rtt_ns);
		board->reordering_seen |= end < board->arrived_end;
	}
	board->arrived_end = MAX(board->arrived_end, end);
	if (range->serial >= board->arrived_serial && rtt_ns >= board->min_rtt_ns) {
		board->arrived_serial = range->serial;
		board->arrived_rtt_ns = rtt_ns;
	}
}

void scoreboard_acknowledge(struct scoreboard *board, int64_t end, uint64_t now)
{
	for (struct sent_range *range; (range = scoreboard_first(board)) && range->start < end;) {
		int64_t reached = MIN(end, range->end);
		if (range->state != RANGE_DELIVERED)
			note_arrival(board, range, reached, now);
		board->bytes[range->state] -= reached - range->start;
		range->start = reached;
		if (reached == range->end)
			discard(board, range);
	}
}

/* Neighbours that have arrived become one, so that the list is only as long as there are holes. */
void scoreboard_select(struct scoreboard *board, int64_t start, int64_t end, uint64_t now)
{
	struct sent_range *before = NULL;
	for (struct sent_range *range = scoreboard_first(board); range && range->start <= end;
	     before = range, range = list_next(&board->ranges, range, link)) {
		if (range->state != RANGE_DELIVERED && range->end > start && range->start < end) {
			if (range->start < start) {
				scoreboard_split(board, range, start);
				continue;
			}
			if (!scoreboard_split(board, range, end))
				return;
			note_arrival(board, range, range->end, now);
			set_state(board, range, RANGE_DELIVERED);
		}
		if (before && before->state == RANGE_DELIVERED && range->state == RANGE_DELIVERED) {
			range->start = before->start;
			discard(board, before);
		}
	}
}

uint64_t scoreboard_find_losses(struct scoreboard *board, uint64_t allowance_ns, uint64_t now)
{
	uint64_t look_again = 0;
	list_for_each(range, &board->ranges, struct sent_range, link) {
		bool overtaken = range->serial < board->arrived_serial ||
				 (range->serial == board->arrived_serial && range->end < board->arrived_end);
		if (!overtaken && !range->resent && range->state != RANGE_DELIVERED)
			break; /* all that follows was sent later */
		if (!overtaken || range->state != RANGE_IN_FLIGHT)
			continue;
		uint64_t overdue = range->sent_at + board->arrived_rtt_ns + allowance_ns;
		if (now >= overdue)
			set_state(board, range, RANGE_LOST);
		else
			look_again = MAX(look_again, overdue);
	}
	return look_again;
}

void scoreboard_change_all(struct scoreboard *board, enum range_state from, enum range_state to)
{
	list_for_each(range, &board->ranges, struct sent_range, link)
		if (range->state == from)
			set_state(board, range, to);
}

void scoreboard_clear(struct scoreboard *board)
{
	list_for_each_safe(range, &board->ranges, struct sent_range, link)
		discard(board, range);
}
