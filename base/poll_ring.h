/* How the event loop waits once loop_use_ring has succeeded. Only base/loop.c calls these. */
#pragma once

#include "base/loop.h"

/* Submits the watches on core.watches, sleeps until the deadline at most, and runs their callbacks. */
void poll_ring_turn(uint64_t deadline);

/* Parts a watch from the poll that was submitted for it, if there is one. */
void poll_ring_withdraw(struct watch *watch);
