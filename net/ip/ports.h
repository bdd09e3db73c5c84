/* Who owns which port, and which socket gets what arrives. A namespace has one table for each protocol,
 * which all transports share. */
#pragma once

#include "net/ip/inet.h"

static inline bool port_held(const struct inet_socket *inet)
{
	return tree_linked(&inet->node);
}

/* Takes `port` at the socket's local address, or a free one if it is 0. Returns 0 or -EADDRINUSE. */
int port_claim(struct inet_socket *inet, uint16_t port);
void port_release(struct inet_socket *inet); /* does nothing if it holds none */

/* Whether another socket's claim rules out this one's, as its options and state now are. */
bool port_contested(const struct inet_socket *inet);

/* Files the socket under its two endpoints, without asking whether it may share the port. */
void port_connect(struct inet_socket *inet, struct endpoint local, struct endpoint remote);

/* Ends the association, and gives up the address and the port unless bind chose them. */
void port_disconnect(struct inet_socket *inet);

/* Each gives a borrowed socket or NULL: the one with just these endpoints; the best of those with no
 * peer that are in `state` and take traffic for `local` from that interface. `payload` is
 * for the selector of a group. */
struct inet_socket *port_find_connected(const struct tree *ports, struct endpoint local,
					struct endpoint remote);
struct inet_socket *port_find_bound(const struct tree *ports, int state, struct endpoint local,
				    struct endpoint remote, const struct interface *interface,
				    struct reader payload);

/* Gives the socket's SO_REUSEPORT group a valid classic BPF program that picks a member, or with no code
 * takes it away. */
int port_set_selector(struct inet_socket *inet, struct reader code);

/* Whether its address and its interface let it take traffic for `address`. */
bool port_covers(const struct inet_socket *inet, ip_t address, const struct interface *interface);

/* All sockets on a port, those with no peer first. Each gives NULL past the last. */
struct inet_socket *port_first(const struct tree *ports, uint16_t port);
struct inet_socket *port_next(const struct inet_socket *inet);
#define port_for_each(inet, ports, port) \
	for (struct inet_socket *inet = port_first(ports, port); inet; inet = port_next(inet))
