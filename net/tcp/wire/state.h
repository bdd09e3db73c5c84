/* The TCP state that all connections of an interface share. Whatever a remote host can fill is bounded. */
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
	struct list tcbs;
	struct list due; /* the control blocks that may have something to send after this batch of frames */
};
