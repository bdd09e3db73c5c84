/* Lets the containers of other sandboxes connect to a socket that a guest has bound in one of the host's
 * mounts. host/network/shared_sockets.h has the launcher's side. */
#pragma once

#include "boot/socket_proxy.h"
#include "net/unix/unix.h"

/* Returns NULL if only this sandbox can reach the socket. `path_fd` is its file, and is taken in any case.
 * Drops the kernel lock. */
struct shared_socket *shared_socket_open(struct socket_proxies *proxies, struct unix_socket *u, int path_fd);

/* For when the socket loses its name. Keeps the kernel lock. */
void shared_socket_close(struct shared_socket *shared);
