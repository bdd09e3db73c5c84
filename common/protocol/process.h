/* A process that a client asks the sentry to start. */
#pragma once

#include "common/types.h"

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
