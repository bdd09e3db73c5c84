/* Runs code of the launcher's, which frees nothing and exits on bad input, as if in a process of its own. */
#pragma once

#include "common/buffer.h"

/* Returns the exit status. Whatever `body` has allocated or opened is gone by then. */
int run_as_command(void (*body)(struct reader input), struct reader input);
