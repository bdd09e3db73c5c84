/* What has been sent and not yet acknowledged, and which of it is lost. Loss is told by time, as in RACK
 * (RFC 8985): a range is lost if one that was sent after it has arrived, and it has had a while longer. */
#pragma once

#include "common/list.h"

enum { FLIGHTS_MAX = 4096 };

/* A range of positions that last left together. */
struct flight {
	struct list link;
	int64_t start, end;
	uint64_t sent_at, serial; /* serials count transmissions, as a clock may not tell them apart */
	enum flight_state { FLIGHT_UNDER_WAY, FLIGHT_LOST, FLIGHT_ARRIVED, FLIGHT_STATES } state;
	bool resent;
};

/* Zeroed, it is empty. */
struct scoreboard {
	struct list flights; /* in the stream's order, with no gaps */
	size_t count;
	int64_t bytes[FLIGHT_STATES];
	uint64_t last_serial;

	/* Of the latest transmission that is known to have arrived. */
	uint64_t arrived_serial, arrived_rtt_ns;
	int64_t arrived_end; /* the furthest position that has */
	bool reordering_seen;
	uint64_t min_rtt_ns; /* or 0 */
	uint64_t sample_ns;  /* a round trip that is beyond doubt, for the owner to take; or 0 */
};

static inline struct flight *scoreboard_first(const struct scoreboard *board)
{
	return list_first(&board->flights, struct flight, link);
}

/* Each fails if there are too many flights, or no memory. */
bool scoreboard_add(struct scoreboard *board, int64_t start, int64_t end, uint64_t now);
/* The flight keeps what is before `at`. */
bool scoreboard_split(struct scoreboard *board, struct flight *flight, int64_t at);

void scoreboard_resend(struct scoreboard *board, struct flight *flight, uint64_t now);
void scoreboard_mark_lost(struct scoreboard *board, struct flight *flight);

/* Everything before `end` has arrived, and is forgotten. */
void scoreboard_acknowledge(struct scoreboard *board, int64_t end, uint64_t now);
/* A SACK block. */
void scoreboard_select(struct scoreboard *board, int64_t start, int64_t end, uint64_t now);

/* Marks what is lost, allowing that long for reordering. Returns when to look again, or 0. */
uint64_t scoreboard_find_losses(struct scoreboard *board, uint64_t allowance_ns, uint64_t now);

/* Gives each flight that is in one state another. */
void scoreboard_change_all(struct scoreboard *board, enum flight_state from, enum flight_state to);

void scoreboard_clear(struct scoreboard *board);
