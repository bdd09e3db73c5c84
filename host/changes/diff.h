/* The difference between two texts, for --show-changes. */
#pragma once

#include "common/buffer.h"

/* The hunks of a unified diff, with nothing escaped. Neither text has a NUL. The caller frees the result.
 * On failure it records an error. */
char *diff_hunks(struct reader before, struct reader after);
