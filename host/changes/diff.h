/* The difference between two texts. */
#pragma once

#include "common/buffer.h"

/* The hunks of a unified diff, with nothing escaped. Neither text has a NUL. The caller frees the result. */
char *diff_hunks(struct reader before, struct reader after);
