/* The host descriptors that a process inherits from outside, as guest files. */
#pragma once

#include "fs/fd_table.h"

/* Opens descriptors 0 to 2 of `table` on the host's, which the files then own; -1 leaves one closed.
 * May sleep. */
int stdio_install(struct caller *c, struct fd_table *table, const int host_fds[3]);
