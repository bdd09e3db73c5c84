/* The process that looks names up on the host. libc's resolver blocks, and parses what strangers send, so
 * it runs apart from the launcher and under an allowlist of its own. */
#pragma once

#include "host/helpers/helper.h"

/* To each MESSAGE_RESOLVE on its socket it sends an answer, in any order. */
int resolver_start(struct helper_process *resolver);
