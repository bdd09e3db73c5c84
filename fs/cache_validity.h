/* How long the host's last answer about a name that it may change stays valid.
 *
 * Asking again about every directory of every path would cost more than the rest of a call. So an answer
 * serves for a millisecond, unless the guest could by then know better: every answer expires with anything
 * that reaches the sandbox from outside, which core.host_generation counts. */
#pragma once

#include "base/core.h"
#include "common/clock.h"

/* A file that has changed within this time could change again, and keep its times. */
enum { COARSEST_STAMP_S = 2 };

/* Zeroed, it has ended. */
struct cache_validity {
	uint64_t generation, end_ns;
};

static inline struct cache_validity cache_validity_begin(void)
{
	return (struct cache_validity){ core.host_generation, deadline_after(NS_PER_MS) };
}

static inline bool cache_is_valid(struct cache_validity validity)
{
	return validity.generation == core.host_generation && monotonic_now() < validity.end_ns;
}
