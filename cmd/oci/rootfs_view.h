/* To copy files to or from a running container, tools go by its pid: most through /proc/PID/root, and Podman
 * through its mount namespace. Were those the host's, the copy would read or overwrite the host's files. */
#pragma once

#include "cmd/oci/bundle.h"

/* Gives the calling proxy process the container's root and, if the bundle is Podman's, a mount namespace that
 * has only that and the bind mounts. Then only its working directory, the host's root, leads to the host. */
void rootfs_view_enter(const struct bundle *b);
