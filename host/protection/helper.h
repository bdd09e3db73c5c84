/* The guard helper: a process beside the sentry that reads git's files for it, says which credentials are
 * withheld, and passes harmless changes to protected files on to the host. It treats every request as
 * hostile. */
#pragma once

#include "host/config/layout.h"

/* Whether a sandbox with this layout needs one. */
bool guard_helper_is_needed(const struct layout *layout);

/* Starts it on one end of a seqpacket socket, which it takes. It ends when the other end is closed. */
pid_t guard_helper_start(const struct layout *layout, bool quiet, int socket);
