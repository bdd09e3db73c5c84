/* What TCP keeps for a whole wire. Each part that a stranger can fill has its bound. */
#pragma once

#include "common/list.h"
#include "common/quota.h"
#include "common/tree.h"

enum { TCP_HALF_OPEN_MAX = 4096, TCP_TIME_WAIT_MAX = 16384, TCP_REORDERED_BYTES_MAX = 32 << 20 };

struct minisocks {
	struct tree by_endpoints;
	struct list by_age;
	size_t count;
};

struct tcp_wire_state {
	struct minisocks half_open, time_wait;
	struct quota reordered_bytes;
	struct list flows;
	struct list due; /* the flows that may have something to send after this batch of frames */
};
