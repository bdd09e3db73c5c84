/* Lengths of time as people type them. */
#pragma once

#include "common/types.h"

/* Takes "10s", "1.5m", "2 minutes" or "1h30m". A number by itself counts seconds, as in timeout(1). */
bool duration_parse(const char *text, uint64_t *out_ns);
