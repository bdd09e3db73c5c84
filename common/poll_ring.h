/* How the event loop waits once loop_use_ring has succeeded. Only common/loop.c calls these. */
#pragma once

#include "common/loop.h"

/* Submits the watches on loop.watches, sleeps until the deadline at most, and runs their callbacks. */
void poll_ring_run_once(uint64_t deadline);

/* Parts a watch from the poll that was submitted for it, if there is one. */
void poll_ring_withdraw(struct watch *watch);

/* From common/loop.c. They bracket either way of waiting. */
void loop_begin_sleep(uint64_t deadline);
void loop_end_sleep(void);
