/* The host's Unix sockets in a container's mounts. The launcher decides which of them a guest may reach. */
#pragma once

#include "boot/socket_proxy.h"
#include "net/unix/unix.h"

struct host_sockets {
	struct unix_gateway gateway;
	struct socket_proxies *proxies;
};

/* From now on, and for good, connections to them are put to the launcher. */
void host_sockets_start(struct host_sockets *sockets, struct socket_proxies *proxies, bool by_number);
