/* How the event loop waits once loop_use_ring has succeeded. */
#pragma once

#include "common/loop.h"

/* Submits the watches on loop.watches, sleeps until the deadline at most, and runs their callbacks. */
void poll_ring_run_once(uint64_t deadline);

/* Parts a watch from the poll that was submitted for it, if there is one. */
void poll_ring_withdraw(struct watch *watch);

/* For a process that is about to exit. A poll holds its file open, and the host takes some milliseconds to
 * end those of a dead ring, which would keep a peer waiting for the hang-up. */
void poll_ring_end_withdrawn(void);

/* From common/loop.c. They bracket either way of waiting. */
void loop_begin_sleep(uint64_t deadline);
void loop_end_sleep(void);
