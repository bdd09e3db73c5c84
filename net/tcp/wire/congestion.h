/* Congestion control for TCP output: CUBIC (RFC 9438) or Reno (RFC 5681). */
#pragma once

#include "common/types.h"

enum { INITIAL_WINDOW_SEGMENTS = 10 }; /* RFC 6928 */

/* All windows are in segments. */
struct congestion {
	bool reno;
	double window, threshold;
	double w_max; /* the window that CUBIC takes the path to hold */
	double reno_window;
	uint64_t epoch; /* when this stretch of congestion avoidance began, or 0 */
	double seconds_to_w_max;
};

struct congestion congestion_new(void);

/* That many segments have been acknowledged, and the window was what held the sender back. */
void congestion_grow(struct congestion *c, double segments, uint64_t rtt_ns, uint64_t now);

void congestion_lose(struct congestion *c);

/* Nothing has been sent for a while, so what was learnt of the path may be wrong. */
void congestion_restart(struct congestion *c);
