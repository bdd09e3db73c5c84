/* What the commands and the MCP server share of a box's snapshots. */
#pragma once

#include "host/config/options.h"

/* An unnamed file where the box would keep what its guest writes, or else in memory. Returns -1, with an
 * error, if there is neither. */
int snapshot_scratch_open(const struct options *o);
