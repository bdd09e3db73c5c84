/* The place on the host's disk for what the guest writes to its overlays and to /tmp. */
#pragma once

/* Opens *path. If that is NULL, it opens the first of the usual places that will do, and points *path at it.
 * Returns an O_PATH descriptor, or -1. An error is recorded only if a path was given. */
int disk_directory_open(const char **path);
