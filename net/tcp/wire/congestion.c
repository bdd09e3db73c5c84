/* Grows and shrinks a TCP connection's congestion window, by CUBIC or Reno. */
#include "net/tcp/wire/congestion.h"

#include "common/clock.h"

#define CUBIC_C 0.4
#define CUBIC_BETA 0.7
#define CUBIC_ALPHA (3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA))
#define CUBIC_GROWTH_MAX 1.5
#define RENO_BETA 0.5
enum { WINDOW_MIN = 2, WINDOW_MAX = 1 << 20, NEWTON_STEPS = 40 };

struct congestion congestion_new(void)
{
	return (struct congestion){ .window = INITIAL_WINDOW_SEGMENTS, .threshold = WINDOW_MAX };
}

static double cube_root(double value)
{
	double root = MAX(value, 1);
	for (int step = 0; step < NEWTON_STEPS; step++)
		root = (2 * root + value / (root * root)) / 3;
	return root;
}

static void grow_cubic(struct congestion *c, double segments, uint64_t rtt_ns, uint64_t now)
{
	if (!c->epoch) {
		c->epoch = now;
		c->w_max = MAX(c->w_max, c->window);
		c->seconds_to_w_max = cube_root((c->w_max - c->window) / CUBIC_C);
		c->reno_window = c->window;
	}
	double t = (double)(now + rtt_ns - c->epoch) / NS_PER_SEC - c->seconds_to_w_max;
	double target = MIN(MAX(CUBIC_C * t * t * t + c->w_max, c->window), CUBIC_GROWTH_MAX * c->window);
	c->reno_window += (c->reno_window < c->w_max ? CUBIC_ALPHA : 1) * segments / c->window;
	c->window = MAX(c->window + (target - c->window) * MIN(segments / c->window, 1), c->reno_window);
}

void congestion_grow(struct congestion *c, double segments, uint64_t rtt_ns, uint64_t now)
{
	if (c->window < c->threshold)
		c->window = MIN(c->window + segments, c->threshold);
	else if (c->reno)
		c->window += segments / c->window;
	else
		grow_cubic(c, segments, rtt_ns, now);
	c->window = MIN(c->window, WINDOW_MAX);
}

void congestion_lose(struct congestion *c)
{
	/* A window that falls short of the last W_max means a new flow, to which this one gives way. */
	c->w_max = c->window < c->w_max ? c->window * (1 + CUBIC_BETA) / 2 : c->window;
	c->window = c->threshold = MAX(c->window * (c->reno ? RENO_BETA : CUBIC_BETA), WINDOW_MIN);
	c->epoch = 0;
}

/* RFC 2861. */
void congestion_restart(struct congestion *c)
{
	c->threshold = MAX(c->threshold, c->window * 3 / 4);
	c->window = MIN(c->window, INITIAL_WINDOW_SEGMENTS);
	c->epoch = 0;
}
