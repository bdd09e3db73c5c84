/* The list of flights. */
#include "net/tcp/wire/scoreboard.h"

#include "common/heap.h"

static void set_state(struct scoreboard *board, struct flight *flight, enum flight_state state)
{
	board->bytes[flight->state] -= flight->end - flight->start;
	board->bytes[state] += flight->end - flight->start;
	flight->state = state;
}

static bool insert_before(struct scoreboard *board, struct list *at, struct flight flight)
{
	struct flight *copy = board->count < FLIGHTS_MAX ? kmemdup(&flight, sizeof flight) : NULL;
	if (!copy)
		return false;
	list_append(at, &copy->link);
	board->count++;
	return true;
}

static void discard(struct scoreboard *board, struct flight *flight)
{
	list_remove(&flight->link);
	board->count--;
	kfree(flight);
}

bool scoreboard_add(struct scoreboard *board, int64_t start, int64_t end, uint64_t now)
{
	struct flight flight = { .start = start, .end = end, .sent_at = now, .serial = ++board->last_serial };
	/* Half of the room is kept for the splits that recovery needs. */
	if (board->count >= FLIGHTS_MAX / 2 || !insert_before(board, &board->flights, flight))
		return false;
	board->bytes[FLIGHT_UNDER_WAY] += end - start;
	return true;
}

bool scoreboard_split(struct scoreboard *board, struct flight *flight, int64_t at)
{
	struct flight rest = *flight;
	rest.start = at;
	if (at >= flight->end)
		return true;
	if (!insert_before(board, flight->link.next, rest))
		return false;
	flight->end = at;
	return true;
}

void scoreboard_resend(struct scoreboard *board, struct flight *flight, uint64_t now)
{
	set_state(board, flight, FLIGHT_UNDER_WAY);
	flight->sent_at = now;
	flight->serial = ++board->last_serial;
	flight->resent = true;
}

void scoreboard_mark_lost(struct scoreboard *board, struct flight *flight)
{
	set_state(board, flight, FLIGHT_LOST);
}

/* The flight has arrived as far as `end`. If it was resent, either copy may be the one. */
static void note_arrival(struct scoreboard *board, const struct flight *flight, int64_t end, uint64_t now)
{
	uint64_t rtt_ns = MAX(now - flight->sent_at, 1);
	if (!flight->resent) {
		board->sample_ns = rtt_ns;
		board->min_rtt_ns = MIN(board->min_rtt_ns ?: rtt_ns, rtt_ns);
		board->reordering_seen |= end < board->arrived_end;
	}
	board->arrived_end = MAX(board->arrived_end, end);
	if (flight->serial >= board->arrived_serial && rtt_ns >= board->min_rtt_ns) {
		board->arrived_serial = flight->serial;
		board->arrived_rtt_ns = rtt_ns;
	}
}

void scoreboard_acknowledge(struct scoreboard *board, int64_t end, uint64_t now)
{
	for (struct flight *flight; (flight = scoreboard_first(board)) && flight->start < end;) {
		int64_t reached = MIN(end, flight->end);
		if (flight->state != FLIGHT_ARRIVED)
			note_arrival(board, flight, reached, now);
		board->bytes[flight->state] -= reached - flight->start;
		flight->start = reached;
		if (reached == flight->end)
			discard(board, flight);
	}
}

/* Neighbours that have arrived become one, so that the list is only as long as there are holes. */
void scoreboard_select(struct scoreboard *board, int64_t start, int64_t end, uint64_t now)
{
	struct flight *before = NULL;
	for (struct flight *flight = scoreboard_first(board); flight && flight->start <= end;
	     before = flight, flight = list_next(&board->flights, flight, link)) {
		if (flight->state != FLIGHT_ARRIVED && flight->end > start && flight->start < end) {
			if (flight->start < start) {
				scoreboard_split(board, flight, start);
				continue;
			}
			if (!scoreboard_split(board, flight, end))
				return;
			note_arrival(board, flight, flight->end, now);
			set_state(board, flight, FLIGHT_ARRIVED);
		}
		if (before && before->state == FLIGHT_ARRIVED && flight->state == FLIGHT_ARRIVED) {
			flight->start = before->start;
			discard(board, before);
		}
	}
}

uint64_t scoreboard_find_losses(struct scoreboard *board, uint64_t allowance_ns, uint64_t now)
{
	uint64_t look_again = 0;
	list_for_each(flight, &board->flights, struct flight, link) {
		bool overtaken =
			flight->serial < board->arrived_serial ||
			(flight->serial == board->arrived_serial && flight->end < board->arrived_end);
		if (!overtaken && !flight->resent && flight->state != FLIGHT_ARRIVED)
			break; /* all that follows was sent later */
		if (!overtaken || flight->state != FLIGHT_UNDER_WAY)
			continue;
		uint64_t overdue = flight->sent_at + board->arrived_rtt_ns + allowance_ns;
		if (now >= overdue)
			set_state(board, flight, FLIGHT_LOST);
		else
			look_again = MAX(look_again, overdue);
	}
	return look_again;
}

void scoreboard_change_all(struct scoreboard *board, enum flight_state from, enum flight_state to)
{
	list_for_each(flight, &board->flights, struct flight, link)
		if (flight->state == from)
			set_state(board, flight, to);
}

void scoreboard_clear(struct scoreboard *board)
{
	list_for_each_safe(flight, &board->flights, struct flight, link)
		discard(board, flight);
}
