/* The process that looks names up on the host. libc's resolver blocks, and parses what strangers send, so
 * it runs apart from the launcher and under an allowlist of its own. */
#pragma once

#include "common/types.h"

/* Returns its pid. To each MESSAGE_RESOLVE on *socket it sends an answer, in any order. Gives up on
 * failure. */
pid_t resolver_start(int *socket);
void resolver_stop(pid_t resolver, int socket);
