/* A count of something that the guest can use up. */
#pragma once

#include "common/types.h"

struct quota {
	uint64_t used, limit;
};

static inline bool quota_try_charge(struct quota *q, uint64_t amount)
{
	if (q->used > q->limit || amount > q->limit - q->used)
		return false;
	q->used += amount;
	return true;
}

static inline void quota_refund(struct quota *q, uint64_t amount)
{
	assert(amount <= q->used);
	q->used -= amount;
}
