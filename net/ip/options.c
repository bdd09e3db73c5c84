/* The socket options of levels SOL_IP and SOL_IPV6. */
#include "net/options.h"

#include "net/ip/multicast.h"
#include "net/ip/ports.h"

enum { ECN_BITS = 3, ABI_IP_LOCAL_PORT_RANGE = 51, ABI_IP_PROTOCOL = 52 };

static const struct int_option v4_options[] = {
	DEFAULT_OPTION(IP_TTL, struct inet_options, ttl, 1, 255, -1),
	RANGE_OPTION(IP_TOS, struct inet_options, tos, 0, 255),
	FLAG_OPTION(IP_FREEBIND, struct inet_options, free_bind),
	FLAG_OPTION(IP_TRANSPARENT, struct inet_options, transparent),
	FLAG_OPTION(IP_PASSSEC, struct inet_options, want_label),
	RANGE_OPTION(IP_MINTTL, struct inet_options, min_ttl, 0, 255),
	RANGE_OPTION(ABI_IP_LOCAL_PORT_RANGE, struct inet_options, port_range, INT32_MIN, INT32_MAX),
	FLAG_OPTION(IP_BIND_ADDRESS_NO_PORT, struct inet_options, bind_without_port),
	DEFAULT_OPTION(IP_MULTICAST_TTL, struct inet_options, multicast_ttl, 0, 255, 1),
	FLAG_OPTION(IP_MULTICAST_LOOP, struct inet_options, multicast_loop),
	RANGE_OPTION(IP_MULTICAST_ALL, struct inet_options, multicast_all, 0, 1),
	FLAG_OPTION(IP_RECVERR, struct inet_options, report_errors),
	FLAG_OPTION(IP_PKTINFO, struct inet_options, want_info),
	FLAG_OPTION(IP_RECVOPTS, struct inet_options, want_options),
	FLAG_OPTION(IP_RETOPTS, struct inet_options, want_raw_options),
	FLAG_OPTION(IP_RECVTTL, struct inet_options, want_ttl),
	FLAG_OPTION(IP_RECVTOS, struct inet_options, want_tos),
	FLAG_OPTION(IP_RECVORIGDSTADDR, struct inet_options, want_destination),
	RANGE_OPTION(IP_MTU_DISCOVER, struct inet_options, mtu_discovery, IP_PMTUDISC_DONT, IP_PMTUDISC_OMIT),
	{ 0 },
};

static const struct int_option v6_options[] = {
	DEFAULT_OPTION(IPV6_UNICAST_HOPS, struct inet_options, hop_limit, 0, 255, -1),
	DEFAULT_OPTION(IPV6_TCLASS, struct inet_options, traffic_class, 0, 255, 0),
	FLAG_OPTION(IPV6_V6ONLY, struct inet_options, v6_only),
	FLAG_OPTION(IPV6_FREEBIND, struct inet_options, free_bind),
	FLAG_OPTION(IPV6_TRANSPARENT, struct inet_options, transparent),
	RANGE_OPTION(IPV6_MINHOPCOUNT, struct inet_options, min_hop_limit, 0, 255),
	FLAG_OPTION(IPV6_RECVHOPOPTS, struct inet_options, want_hop_options),
	FLAG_OPTION(IPV6_RECVDSTOPTS, struct inet_options, want_destination_options),
	FLAG_OPTION(IPV6_RECVRTHDR, struct inet_options, want_routing_header),
	RANGE_OPTION(IPV6_MULTICAST_IF, struct inet_options, multicast_device, 0, INT32_MAX),
	DEFAULT_OPTION(IPV6_MULTICAST_HOPS, struct inet_options, multicast_hops, 0, 255, 1),
	RANGE_OPTION(IPV6_MULTICAST_LOOP, struct inet_options, multicast_loop6, 0, 1),
	FLAG_OPTION(IPV6_MULTICAST_ALL, struct inet_options, multicast_all6),
	FLAG_OPTION(IPV6_RECVERR, struct inet_options, report_errors6),
	FLAG_OPTION(IPV6_RECVPKTINFO, struct inet_options, want_info6),
	FLAG_OPTION(IPV6_RECVHOPLIMIT, struct inet_options, want_hop_limit),
	FLAG_OPTION(IPV6_RECVTCLASS, struct inet_options, want_traffic_class),
	FLAG_OPTION(IPV6_RECVORIGDSTADDR, struct inet_options, want_destination6),
	FLAG_OPTION(IPV6_DONTFRAG, struct inet_options, dont_fragment6),
	RANGE_OPTION(IPV6_MTU_DISCOVER, struct inet_options, mtu_discovery6, IPV6_PMTUDISC_DONT,
		     IPV6_PMTUDISC_OMIT),
	{ 0 },
};

/* The index of the interface that a request names by index or by address: 0 for none, -1 for a bad one. */
static int requested_device(const struct net_ns *ns, const struct ip_mreqn *request)
{
	if (!request->imr_ifindex && !request->imr_address.s_addr)
		return 0;
	const struct interface *interface =
		request->imr_ifindex ? interface_by_index(ns, request->imr_ifindex)
				     : interface_owning(ns, ip_from_v4(request->imr_address.s_addr));
	return interface ? interface->index : -1;
}

static bool read_v4_request(struct reader value, struct ip_mreqn *request)
{
	return reader_copy(&value, request, sizeof *request) ||
	       reader_copy(&value, request, sizeof(struct ip_mreq));
}

/* The action of an option that every family has, or 0. */
static enum group_action common_group_action(int name)
{
	switch (name) {
	case MCAST_JOIN_GROUP:
		return GROUP_JOIN;
	case MCAST_LEAVE_GROUP:
		return GROUP_LEAVE;
	case MCAST_JOIN_SOURCE_GROUP:
		return GROUP_JOIN_SOURCE;
	case MCAST_LEAVE_SOURCE_GROUP:
		return GROUP_LEAVE_SOURCE;
	case MCAST_BLOCK_SOURCE:
		return GROUP_BLOCK_SOURCE;
	case MCAST_UNBLOCK_SOURCE:
		return GROUP_UNBLOCK_SOURCE;
	default:
		return 0;
	}
}

static int set_v4_membership(struct inet_socket *inet, enum group_action action, struct reader value)
{
	struct ip_mreqn request = { 0 };
	if (inet->socket.type == SOCK_STREAM)
		return -EPROTO;
	if (!read_v4_request(value, &request))
		return -EINVAL;
	const struct group_change change = { action, ip_from_v4(request.imr_multiaddr.s_addr),
					     .device = requested_device(inet->socket.ns, &request) };
	return inet_change_group(inet, &change);
}

static int set_v4_source(struct inet_socket *inet, enum group_action action, struct reader value)
{
	struct ip_mreq_source request;
	if (!reader_copy(&value, &request, sizeof request) || value.left)
		return -EINVAL;
	const struct group_change change = {
		action, ip_from_v4(request.imr_multiaddr.s_addr), ip_from_v4(request.imr_sourceaddr.s_addr),
		requested_device(inet->socket.ns, &(struct ip_mreqn){ .imr_address = request.imr_interface })
	};
	return inet_change_group(inet, &change);
}

static int set_v6_membership(struct inet_socket *inet, enum group_action action, struct reader value)
{
	struct ipv6_mreq request;
	if (!reader_copy(&value, &request, sizeof request))
		return -EINVAL;
	if (inet->socket.type == SOCK_STREAM)
		return -EPROTO;
	const struct group_change change = { action, request.ipv6mr_multiaddr,
					     .device = (int)request.ipv6mr_interface };
	return inet_change_group(inet, &change);
}

static bool read_stored_address(int family, const struct sockaddr_storage *stored, ip_t *out)
{
	struct socket_address address = { .size = sizeof *stored };
	struct endpoint endpoint;
	int scope;
	memcpy(address.bytes, stored, sizeof *stored);
	if (inet_parse(family, &address, &endpoint, &scope))
		return false;
	*out = endpoint.address;
	return true;
}

/* A group_req is the start of a group_source_req. */
static int set_any_membership(struct inet_socket *inet, int family, enum group_action action,
			      struct reader value)
{
	bool has_source = action != GROUP_JOIN && action != GROUP_LEAVE;
	struct group_source_req request;
	if (!reader_copy(&value, &request, has_source ? sizeof request : sizeof(struct group_req)))
		return -EINVAL;
	struct group_change change = { action, .device = (int)request.gsr_interface };
	if (!read_stored_address(family, &request.gsr_group, &change.group))
		return has_source ? -EADDRNOTAVAIL : -EINVAL;
	if (has_source && !read_stored_address(family, &request.gsr_source, &change.source))
		return -EADDRNOTAVAIL;
	return inet_change_group(inet, &change);
}

/* The index is in network order. */
static int set_unicast_device(struct inet_socket *inet, struct reader value)
{
	uint32_t raw;
	if (!reader_copy(&value, &raw, sizeof raw) || value.left)
		return -EINVAL;
	int device = (int)be32toh(raw), bound = inet->socket.options.device;
	if (device && !interface_by_index(inet->socket.ns, device))
		return -EADDRNOTAVAIL;
	if (device && bound && device != bound)
		return -EINVAL;
	inet->options.unicast_device = device;
	return 0;
}

static int set_port_range(struct inet_socket *inet, struct reader value)
{
	uint16_t range[2];
	if (!reader_copy(&value, range, sizeof range) || value.left || (range[1] && range[0] > range[1]))
		return -EINVAL;
	memcpy(&inet->options.port_range, range, sizeof range);
	return 0;
}

/* The type of service also sets the priority, by its bits for throughput and for low delay. */
static void set_tos(struct inet_socket *inet, uint8_t tos)
{
	static const int priorities[] = { 0, 2, 6, 4 };
	if (inet->socket.type == SOCK_STREAM)
		tos &= ~ECN_BITS;
	if (tos != inet->options.tos)
		inet->socket.options.priority = priorities[tos >> 3 & 3];
	inet->options.tos = tos;
}

static int set_v4_multicast_device(struct inet_socket *inet, struct reader value)
{
	struct ip_mreqn request = { 0 };
	if (inet->socket.type == SOCK_STREAM ||
	    !(read_v4_request(value, &request) ||
	      reader_copy(&value, &request.imr_address, sizeof request.imr_address)))
		return -EINVAL;
	int device = requested_device(inet->socket.ns, &request);
	if (device < 0)
		return -EADDRNOTAVAIL;
	inet->options.multicast_device = device;
	inet->options.multicast_source = request.imr_address.s_addr;
	return 0;
}

static int set_v4_option(struct inet_socket *inet, int name, struct reader value)
{
	struct reader first = value;
	int number = 0; /* an int, or a single byte */
	if (!reader_copy(&first, &number, sizeof number) && first.left)
		number = *first.next;

	if (common_group_action(name))
		return set_any_membership(inet, AF_INET, common_group_action(name), value);
	if (name == IP_MULTICAST_TTL && inet->socket.type == SOCK_STREAM)
		return -EINVAL;

	switch (name) {
	case IP_ADD_MEMBERSHIP:
		return set_v4_membership(inet, GROUP_JOIN, value);
	case IP_DROP_MEMBERSHIP:
		return set_v4_membership(inet, GROUP_LEAVE, value);
	case IP_ADD_SOURCE_MEMBERSHIP:
		return set_v4_source(inet, GROUP_JOIN_SOURCE, value);
	case IP_DROP_SOURCE_MEMBERSHIP:
		return set_v4_source(inet, GROUP_LEAVE_SOURCE, value);
	case IP_BLOCK_SOURCE:
		return set_v4_source(inet, GROUP_BLOCK_SOURCE, value);
	case IP_UNBLOCK_SOURCE:
		return set_v4_source(inet, GROUP_UNBLOCK_SOURCE, value);
	case IP_MULTICAST_IF:
		return set_v4_multicast_device(inet, value);
	case IP_UNICAST_IF:
		return set_unicast_device(inet, value);
	case ABI_IP_LOCAL_PORT_RANGE:
		return set_port_range(inet, value);
	case IP_TOS:
		set_tos(inet, number);
		return 0;
	case IP_OPTIONS: /* no packet ever carries any */
		return value.left ? -ENOPROTOOPT : 0;
	default:
		return int_option_set(v4_options, &inet->options, name, number);
	}
}

static int set_v6_option(struct inet_socket *inet, int name, struct reader value)
{
	struct reader first = value;
	int number;
	if (!reader_copy(&first, &number, sizeof number) || (name == IPV6_V6ONLY && port_held(inet)))
		return -EINVAL;
	if (name == IPV6_MULTICAST_IF && number && !interface_by_index(inet->socket.ns, number))
		return -ENODEV;
	if (name == IPV6_JOIN_GROUP || name == IPV6_LEAVE_GROUP)
		return set_v6_membership(inet, name == IPV6_JOIN_GROUP ? GROUP_JOIN : GROUP_LEAVE, value);
	if (common_group_action(name))
		return set_any_membership(inet, AF_INET6, common_group_action(name), value);
	if (name == IPV6_UNICAST_IF)
		return set_unicast_device(inet, value);
	return int_option_set(v6_options, &inet->options, name, number);
}

static bool asks_for_transparency(int level, int name, struct reader value)
{
	int number = 0;
	reader_copy(&value, &number, MIN(value.left, sizeof number));
	return number && name == (level == SOL_IP ? IP_TRANSPARENT : IPV6_TRANSPARENT);
}

int inet_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value)
{
	if (asks_for_transparency(level, name, value) && !net_ns_admin(s->ns, c->cred) &&
	    !capable_in(c->cred, s->ns->owner, CAP_NET_RAW))
		return -EPERM;
	if (level == SOL_IP)
		return set_v4_option(inet_of(s), name, value);
	return level == SOL_IPV6 && s->family == AF_INET6 ? set_v6_option(inet_of(s), name, value)
							  : -ENOPROTOOPT;
}

/* Returns it, or -ENOTCONN. */
static int path_mtu_of(const struct inet_socket *inet)
{
	ip_t peer = inet->remote.address;
	struct route_result route;
	if (!inet->remote.port || inet_route(inet, &peer, 0, &route))
		return -ENOTCONN;
	return MIN(route.interface->mtu, ip_is_v4(peer) ? UINT16_MAX : INT32_MAX);
}

static int give_mtu(const struct inet_socket *inet, bool with_address, struct buffer *out)
{
	int mtu = path_mtu_of(inet);
	if (mtu < 0)
		return mtu;
	if (with_address) /* for which Linux only leaves room */
		buffer_extend(out, sizeof(struct sockaddr_in6));
	return option_give_int(out, mtu);
}

static int get_v4_option(const struct inet_socket *inet, int name, struct buffer *out)
{
	switch (name) {
	case IP_TTL:
		return option_give_int(out, inet_ttl(inet, ip_any(AF_INET)));
	case IP_MTU:
		return give_mtu(inet, false, out);
	case IP_UNICAST_IF:
		return option_give_int(out, (int)htobe32(inet->options.unicast_device));
	case ABI_IP_PROTOCOL:
		return option_give_int(out, inet->socket.type == SOCK_RAW ? inet->socket.protocol
									  : inet->local.port);
	case IP_HDRINCL:
	case IP_NODEFRAG: /* both are for raw sockets of other protocols */
		return option_give_int(out, 0);
	case IP_MULTICAST_IF:
		return option_give(out, &inet->options.multicast_source, sizeof(in_addr_t));
	case IP_OPTIONS:
		return 0;
	default:
		return int_option_get(v4_options, &inet->options, name, out);
	}
}

static int get_v6_option(const struct inet_socket *inet, int name, struct buffer *out)
{
	switch (name) {
	case IPV6_UNICAST_HOPS:
		return option_give_int(out, inet_ttl(inet, ip_any(AF_INET6)));
	case IPV6_MTU:
	case IPV6_PATHMTU:
		return give_mtu(inet, name == IPV6_PATHMTU, out);
	case IPV6_UNICAST_IF:
		return option_give_int(out, (int)htobe32(inet->options.unicast_device));
	default:
		return int_option_get(v6_options, &inet->options, name, out);
	}
}

int inet_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	if (level == SOL_IP)
		return get_v4_option(inet_of(s), name, out);
	if (level == SOL_IPV6 && s->family == AF_INET6)
		return get_v6_option(inet_of(s), name, out);
	return level == SOL_SOCKET || s->family == AF_INET6 ? -ENOPROTOOPT : -EOPNOTSUPP;
}
