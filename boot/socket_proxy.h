/* A socket proxy carries bytes, and no descriptors or credentials, between a guest socket that the kernel
 * holds and a host socket that the launcher has connected. */
#pragma once

#include "boot/deferred.h"
#include "net/socket.h"

/* Zeroed but for the first two fields, it has none. */
struct socket_proxies {
	struct deferred_queue *queue;
	struct caller *caller; /* who uses the guest's sockets */
	struct list all;
	size_t count;
	char *scratch;
};

/* Asks the launcher for a connection to the socket whose file is open as `path_fd` or, if that is -1, to the
 * VIEW_SOCKET of that `number` or the engine's name server. `guest` does not block. If it is listening by the
 * time that the kernel lock is next dropped, its one waiting connection takes its place. Drops the kernel
 * lock. */
int socket_proxy_open(struct socket_proxies *proxies, struct file *guest, int path_fd, uint32_t number);

/* Turns the loop until the host has what guests have written, or stops taking it. */
void socket_proxies_flush(struct socket_proxies *proxies);
