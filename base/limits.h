/* How any part of the kernel reports that it has hit a limit that the user set on the sandbox. */
#pragma once

#include "common/protocol/limits.h"

/* Tells the launcher, the first time. Keeps the kernel lock. */
void limit_hit(enum limit limit);
/* The same for LIMIT_DISK. `in_memory`: the disk has room, but the file cannot move there. */
void limit_hit_disk(bool in_memory);

/* Bracket a write to the host's standard streams. The first gives how much of it the limit on output has
 * room for. The second takes the write's result, and gives what the guest is to see. */
size_t output_reserve(size_t wanted);
ssize_t output_settle(size_t wanted, size_t reserved, ssize_t written);

/* If so, the streams may change by nothing but writes. */
bool output_is_limited(void);
