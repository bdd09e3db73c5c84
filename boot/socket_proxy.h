/* A socket proxy carries bytes, and no descriptors, between a guest socket that the kernel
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

/* Zeroed, it is the engine's name server. */
struct proxy_target {
	bool has_file;
	int path_fd;	 /* the socket's file, */
	uint32_t number; /* or else the number of its VIEW_SOCKET */
	uid_t client_uid, server_uid;
	gid_t client_gid, server_gid;
};

/* Asks the launcher for a connection. `guest` does not block. If it is listening by the time that the kernel
 * lock is next dropped, its one waiting connection takes its place. Drops the kernel lock. */
int socket_proxy_open(struct socket_proxies *proxies, struct file *guest, struct proxy_target target);

/* The second half of that, for a host socket that is connected, and is taken in any case. What comes from it
 * has that user's credentials. */
int socket_proxy_start(struct socket_proxies *proxies, struct file *guest, int host, uid_t uid, gid_t gid);

/* Turns the loop until the host has what guests have written, or stops taking it. */
void socket_proxies_flush(struct socket_proxies *proxies);
