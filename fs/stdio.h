/* The host descriptors that a process inherits from outside, as guest files. */
#pragma once

#include "fs/fd_table.h"

struct fs_context;

struct host_stdio {
	int fd;		   /* -1 for a closed one */
	uint32_t flags;	   /* as F_GETFL shows them */
	bool console;	   /* it is the terminal that the launcher looks after */
	unsigned terminal; /* its device number if it is a terminal whose output is filtered, or 0 */
};

/* One beyond the standard three. */
struct passed_fd {
	int number; /* in the guest */
	struct host_stdio host;
};

/* Opens descriptors 0 to 2 of `table` on the host's, which the files then own. May sleep. */
int stdio_install(struct caller *c, struct fs_context *fs, struct fd_table *table,
		  const struct host_stdio host[3]);

/* The same for one more, which is no console. */
int stdio_install_at(struct caller *c, struct fd_table *table, int fd, const struct host_stdio *host);
