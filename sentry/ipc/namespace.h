/* An IPC namespace: the System V objects and POSIX message queues that its tasks share. The limits are
 * Linux's defaults, and /proc/sys changes them. */
#pragma once

#include "sentry/ipc/ipc.h"
#include "sentry/ipc/object.h"

enum { MQUEUE_MESSAGES_MAX = 65536, MQUEUE_MESSAGE_BYTES_MAX = 16 << 20 }; /* even for root */

struct ipc_ns {
	int refs;
	uint64_t id;
	struct user_ns *owner;
	struct ipc_table segments, semaphores, queues;

	uint64_t segment_bytes_max;
	int set_size_max, operations_max; /* semaphores in a set; operations in a call */
	int message_bytes_max, queue_bytes_default;

	struct mqueue_ns {
		struct path root; /* zeroed until it is first used */
		int queues_max, messages_max, messages_default, message_bytes_max, message_bytes_default;
	} posix;
};
