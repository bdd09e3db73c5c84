/* The files that the launcher writes after a run. It opens them before, while it still can. */
#pragma once

#include "host/launcher/launcher.h"

/* Zeroed, it is not wanted. */
struct output {
	const char *path;
	int fd;
	bool shared; /* a pipe, a device, or a descriptor of the caller's: it is only appended to */
};

/* Takes /dev/fd/N too. `flags` has the access mode, and may have O_TRUNC. On an error the result has no path,
 * and an fd of -1. */
struct output output_open(const char *option, const char *path, int flags);

/* Makes `text` all that it holds. Says what went wrong, if it returns false. */
bool output_replace(const struct output *out, const char *text);
