/* The SACK scoreboard: what TCP has sent that is not yet acknowledged, and which of it is lost. As in RACK
 * (RFC 8985), a range is lost once a later one has arrived and the time allowed for reordering has passed. */
#pragma once

#include "common/list.h"

enum { SENT_RANGES_MAX = 4096 };

/* A range of positions that last left together. */
struct sent_range {
	struct list link;
	int64_t start, end;
	uint64_t sent_at, serial; /* serials count transmissions, as a clock may not tell them apart */
	enum range_state { RANGE_IN_FLIGHT, RANGE_LOST, RANGE_DELIVERED, RANGE_STATES } state;
	bool resent;
};

/* Zeroed, it is empty. */
struct scoreboard {
	struct list ranges; /* in the stream's order, with no gaps */
	size_t count;
	int64_t bytes[RANGE_STATES];
	uint64_t last_serial;

	/* Of the latest transmission that is known to have arrived. */
	uint64_t arrived_serial, arrived_rtt_ns;
	int64_t arrived_end; /* the furthest position that has */
	bool reordering_seen;
	uint64_t min_rtt_ns; /* or 0 */
	uint64_t sample_ns;  /* a round trip that is beyond doubt, for the owner to take; or 0 */
};

static inline struct sent_range *scoreboard_first(const struct scoreboard *board)
{
	return list_first(&board->ranges, struct sent_range, link);
}

/* Each fails if there are too many ranges, or no memory. */
bool scoreboard_add(struct scoreboard *board, int64_t start, int64_t end, uint64_t now);
/* The range keeps what is before `at`. */
bool scoreboard_split(struct scoreboard *board, struct sent_range *range, int64_t at);

void scoreboard_resend(struct scoreboard *board, struct sent_range *range, uint64_t now);
void scoreboard_mark_lost(struct scoreboard *board, struct sent_range *range);

/* Everything before `end` has arrived, and is forgotten. */
void scoreboard_acknowledge(struct scoreboard *board, int64_t end, uint64_t now);
/* A SACK block. */
void scoreboard_select(struct scoreboard *board, int64_t start, int64_t end, uint64_t now);

/* Marks what is lost, allowing that long for reordering. Returns when to look again, or 0. */
uint64_t scoreboard_find_losses(struct scoreboard *board, uint64_t allowance_ns, uint64_t now);

/* Gives each range that is in one state another. */
void scoreboard_change_all(struct scoreboard *board, enum range_state from, enum range_state to);

void scoreboard_clear(struct scoreboard *board);
