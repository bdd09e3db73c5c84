/* Sockets and network namespaces in a snapshot: see base/snapshot/snapshot.h. What stays inside a namespace
 * is saved whole. Interfaces other than loopback are the restoring sandbox's, and their connections are
 * reset. */
#pragma once

#include "fs/snapshot/snapshot.h"
#include "net/datagram_queue.h"
#include "net/ip/inet.h"

extern const struct snapshot_kind net_ns_snapshot, socket_snapshot;

/* For the `create` of a family: the namespace and the arguments of socket(), which a load fills in; and then
 * all that every socket has. */
void socket_snapshot_identity(struct snapshot *s, const struct socket *socket, struct socket *out);
void socket_snapshot_fields(struct snapshot *s, struct socket *socket, const struct socket *identity);

/* A borrowed socket of the same type and namespace as `like`, or NULL. */
struct socket *snapshot_relative(struct snapshot *s, const char *name, const struct socket *like,
				 const struct socket *relative);

void socket_address_snapshot(struct snapshot *s, const char *name, struct socket_address *address);
void datagram_queue_snapshot(struct snapshot *s, const char *name, struct socket *socket,
			     struct datagram_queue *q);
void endpoint_snapshot(struct snapshot *s, const char *name, struct endpoint *endpoint);
void inet_snapshot_fields(struct snapshot *s, struct inet_socket *inet);
void inet_snapshot_groups(struct snapshot *s, struct inet_socket *inet);

/* By its index. A load gives NULL if this sandbox has no such interface. */
struct interface *snapshot_interface(struct snapshot *s, struct net_ns *ns,
				     const struct interface *interface);
