/* The part of a report that the launcher sees for itself. */
#pragma once

#include "common/protocol/record.h"

struct launcher_log {
	struct record_list allowed, denied; /* network destinations */
	struct record_list withheld;	    /* host files that the guest asked for */
	/* Values: the port, the status, and the sizes of both bodies. Strings: the method, host and path. */
	struct record_list requests;
};

/* Does nothing without a log. */
static inline void log_destination(struct launcher_log *log, bool allowed, const char *destination)
{
	if (log)
		record_add(allowed ? &log->allowed : &log->denied, NULL, destination, strlen(destination));
}
