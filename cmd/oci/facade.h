/* To copy files to or from a running container, Podman enters the mount namespace of its pid, and takes that
 * for the container's. Were it the host's, the copy would read or overwrite the host's files. */
#pragma once

#include "cmd/oci/bundle.h"

/* If the bundle is Podman's, moves the calling stand-in to a mount namespace that has only the container's
 * root and bind mounts. The caller's own paths go on leading to the host's files. */
void facade_raise(const struct bundle *b);
