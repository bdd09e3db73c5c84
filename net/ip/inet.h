/* What TCP, UDP and ICMP sockets share: addresses, ports, and the options of the IP levels. */
#pragma once

#include "net/datagram_queue.h"
#include "net/ip/route.h"

struct inet_options {
	int ttl, hop_limit; /* of IPv4 and of IPv6; -1 for the namespace's default */
	int tos, traffic_class;
	int v6_only, free_bind, bind_without_port;
	int multicast_device, multicast_ttl, multicast_hops, multicast_loop, multicast_loop6;
	int multicast_all, multicast_all6;
	int report_errors, report_errors6;
	int want_info, want_info6, want_ttl, want_hop_limit, want_tos, want_traffic_class;
	int want_destination, want_destination6;
	int want_options, want_raw_options;				     /* which no datagram has */
	int want_hop_options, want_destination_options, want_routing_header; /* likewise */
	int want_label; /* IP_PASSSEC; as on a Linux with no security module, nothing has one */
	int min_ttl, min_hop_limit;
	int transparent, unicast_device;
	int port_range; /* IP_LOCAL_PORT_RANGE: the last port in the high half, and the first in the low */
	int mtu_discovery, mtu_discovery6, dont_fragment6;
	in_addr_t multicast_source;
};

/* The socket is in its protocol's table of ports for as long as it has one. */
struct inet_socket {
	struct socket socket;
	struct tree *ports;
	struct tree_node node;
	struct endpoint local, remote;	  /* remote.port is 0 until it is connected */
	bool address_chosen, port_chosen; /* by bind, so that they outlast a connection */
	bool shares_port;		  /* it is the kernel's own, and in no other socket's way */
	struct inet_options options;
	struct buffer selector; /* see port_set_selector */
	struct list groups;	/* the multicast groups that it has joined */

	/* See net/ip/error_queue.h. */
	struct datagram_queue errors;
	uint32_t zero_copies_sent, zero_copies_reported;
};

static inline struct inet_socket *inet_of(const struct socket *s)
{
	return container_of(s, struct inet_socket, socket);
}

int inet_create(struct caller *c, struct net_ns *ns, int family, int type, int protocol, struct socket **out);

/* Between the guest's addresses and endpoints. *scope is the index of an interface, or 0. */
int inet_parse(int family, const struct socket_address *address, struct endpoint *out, int *scope);
struct socket_address inet_format(int family, struct endpoint endpoint, int scope);

/* Finds the route for a connection or a datagram, and settles its two addresses: "any" as a destination
 * means the namespace itself, and route->source is the socket's own address if it has one. */
int inet_route(const struct inet_socket *inet, ip_t *destination, int device, struct route_result *route);

/* The TTL or hop limit, and the type of service or traffic class, of what it sends there. */
uint8_t inet_ttl(const struct inet_socket *inet, ip_t destination);
uint8_t inet_tos(const struct inet_socket *inet, ip_t destination);

void inet_destroy(struct inet_socket *inet); /* frees what it holds, but for its port */

/* Socket operations. */
int inet_bind(struct caller *c, struct socket *s, const struct socket_address *address);
int inet_name(const struct socket *s, struct socket_address *out);
int inet_peer_name(const struct socket *s, struct socket_address *out);
int inet_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value);
int inet_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out);
