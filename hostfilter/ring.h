/* The sentry's io_urings. What a ring does passes no seccomp filter, so each is restricted for good to a
 * few operations before it is enabled, and after lockdown the sentry can neither make nor change one. */
#pragma once

#include <liburing.h>

enum ring_kind {
	RING_EVENTS,  /* waits on any descriptor, and moves no data */
	RING_PACKETS, /* reads and writes one descriptor, which is its fixed file 0 */
};

struct ring_operation {
	const char *name; /* NULL ends the list */
	int opcode;
	enum ring_kind kind;
	const char *reason;
};

extern const struct ring_operation ring_operations[];

/* `fd` is for RING_PACKETS. Returns 0 or a negative errno, as where the host refuses io_uring. */
int ring_open(struct io_uring *ring, enum ring_kind kind, unsigned entries, int fd);
