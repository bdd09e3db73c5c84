/* The place on the host's disk for what the guest writes to its overlays and to /tmp. */
#pragma once

/* Opens `path`, or with NULL the first of the usual places that will do. Returns an O_PATH descriptor, or -1.
 * An error is recorded only if `path` was given. */
int disk_directory_open(const char *path);
