/* Trust in what the host last said of a name that it may change.
 *
 * Asking again about every directory of every path would cost more than the rest of a call. So an answer
 * serves for a millisecond, unless the guest could by then know better: all trust ends with anything that
 * reaches the sandbox from outside, which core.news counts. */
#pragma once

#include "base/core.h"
#include "common/clock.h"

/* Zeroed, it has ended. */
struct trust {
	uint64_t news, end_ns;
};

static inline struct trust trust_begin(void)
{
	return (struct trust){ core.news, deadline_after(NS_PER_MS) };
}

static inline bool trust_holds(struct trust trust)
{
	return trust.news == core.news && monotonic_now() < trust.end_ns;
}
