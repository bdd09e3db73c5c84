/* The socket options of levels SOL_IP and SOL_IPV6, and multicast groups. */
#include "net/options.h"

#include "common/heap.h"
#include "net/ip/ports.h"
#include "net/snapshot/snapshot.h"

enum { GROUPS_MAX = 64, ECN_BITS = 3 };

struct membership {
	struct list link;
	ip_t group;
	const struct interface *interface;
};

static const struct int_option v4_options[] = {
	DEFAULT_OPTION(IP_TTL, struct inet_options, ttl, 1, 255, -1),
	RANGE_OPTION(IP_TOS, struct inet_options, tos, 0, 255),
	FLAG_OPTION(IP_FREEBIND, struct inet_options, free_bind),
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

static struct membership *find_membership(const struct inet_socket *inet, ip_t group,
					  const struct interface *interface)
{
	list_for_each(membership, &inet->groups, struct membership, link)
		if (ip_equal(membership->group, group) && (!interface || membership->interface == interface))
			return membership;
	return NULL;
}

bool inet_in_group(const struct inet_socket *inet, ip_t group, const struct interface *interface)
{
	return find_membership(inet, group, interface);
}

void inet_list_groups(const struct inet_socket *inet, const struct interface *interface, struct buffer *out)
{
	list_for_each(membership, &inet->groups, struct membership, link)
		if (membership->interface == interface)
			buffer_append(out, &membership->group, sizeof membership->group);
}

static void membership_free(struct membership *membership)
{
	list_remove(&membership->link);
	kfree(membership);
}

void inet_leave_groups(struct inet_socket *inet)
{
	list_for_each_safe(membership, &inet->groups, struct membership, link)
		membership_free(membership);
}

static int change_membership(struct inet_socket *inet, bool join, ip_t group, int device)
{
	if (!ip_is_multicast(group))
		return -EINVAL;
	struct route_result route;
	bool routed = !route_find(inet->socket.ns, group, device, &route);
	struct membership *membership = find_membership(inet, group, routed ? route.interface : NULL);
	if (!join) {
		if (membership)
			membership_free(membership);
		return membership ? 0 : -EADDRNOTAVAIL;
	}
	if (!routed || membership)
		return routed ? -EADDRINUSE : -ENODEV;
	size_t count = 0;
	list_for_each(other, &inet->groups, struct membership, link)
		count++;
	if (count == GROUPS_MAX || !(membership = kalloc(sizeof *membership)))
		return -ENOBUFS;
	*membership = (struct membership){ .group = group, .interface = route.interface };
	list_append(&inet->groups, &membership->link);
	return 0;
}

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

static int set_v4_membership(struct inet_socket *inet, bool join, struct reader value)
{
	struct ip_mreqn request = { 0 };
	if (inet->socket.type == SOCK_STREAM)
		return -EPROTO;
	if (!read_v4_request(value, &request))
		return -EINVAL;
	return change_membership(inet, join, ip_from_v4(request.imr_multiaddr.s_addr),
				 requested_device(inet->socket.ns, &request));
}

static int set_v6_membership(struct inet_socket *inet, bool join, struct reader value)
{
	struct ipv6_mreq request;
	if (!reader_copy(&value, &request, sizeof request))
		return -EINVAL;
	if (inet->socket.type == SOCK_STREAM)
		return -EPROTO;
	return change_membership(inet, join, request.ipv6mr_multiaddr, request.ipv6mr_interface);
}

static int set_any_membership(struct inet_socket *inet, int family, bool join, struct reader value)
{
	struct group_req request;
	struct socket_address address = { .size = sizeof request.gr_group };
	struct endpoint group;
	int scope;
	if (!reader_copy(&value, &request, sizeof request))
		return -EINVAL;
	memcpy(address.bytes, &request.gr_group, address.size);
	if (inet_parse(family, &address, &group, &scope))
		return -EINVAL;
	return change_membership(inet, join, group.address, request.gr_interface);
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

	switch (name) {
	case IP_ADD_MEMBERSHIP:
	case IP_DROP_MEMBERSHIP:
		return set_v4_membership(inet, name == IP_ADD_MEMBERSHIP, value);
	case MCAST_JOIN_GROUP:
	case MCAST_LEAVE_GROUP:
		return set_any_membership(inet, AF_INET, name == MCAST_JOIN_GROUP, value);
	case IP_MULTICAST_IF:
		return set_v4_multicast_device(inet, value);
	case IP_TOS:
		inet->options.tos = (uint8_t)number & (inet->socket.type == SOCK_STREAM ? ~ECN_BITS : ~0);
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
		return set_v6_membership(inet, name == IPV6_JOIN_GROUP, value);
	if (name == MCAST_JOIN_GROUP || name == MCAST_LEAVE_GROUP)
		return set_any_membership(inet, AF_INET6, name == MCAST_JOIN_GROUP, value);
	return int_option_set(v6_options, &inet->options, name, number);
}

int inet_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value)
{
	if (level == SOL_IP)
		return set_v4_option(inet_of(s), name, value);
	return level == SOL_IPV6 && s->family == AF_INET6 ? set_v6_option(inet_of(s), name, value)
							  : -ENOPROTOOPT;
}

static int give_mtu(const struct inet_socket *inet, struct buffer *out)
{
	ip_t peer = inet->remote.address;
	struct route_result route;
	if (!inet->remote.port || inet_route(inet, &peer, 0, &route))
		return -ENOTCONN;
	return option_give_int(out, MIN(route.interface->mtu, ip_is_v4(peer) ? UINT16_MAX : INT32_MAX));
}

static int get_v4_option(const struct inet_socket *inet, int name, struct buffer *out)
{
	switch (name) {
	case IP_TTL:
		return option_give_int(out, inet_ttl(inet, ip_any(AF_INET)));
	case IP_MTU:
		return give_mtu(inet, out);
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
	if (name == IPV6_UNICAST_HOPS)
		return option_give_int(out, inet_ttl(inet, ip_any(AF_INET6)));
	return name == IPV6_MTU ? give_mtu(inet, out) : int_option_get(v6_options, &inet->options, name, out);
}

int inet_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	if (level == SOL_IP)
		return get_v4_option(inet_of(s), name, out);
	if (level == SOL_IPV6 && s->family == AF_INET6)
		return get_v6_option(inet_of(s), name, out);
	return level == SOL_SOCKET || s->family == AF_INET6 ? -ENOPROTOOPT : -EOPNOTSUPP;
}

/* A group on an interface that this sandbox lacks has no traffic. */
void inet_snapshot_groups(struct snapshot *s, struct inet_socket *inet)
{
	SNAP_LIST(s, "group", saved, &inet->groups, struct membership, link) {
		struct membership one = saved ? *saved : (struct membership){ 0 };
		SNAP_ABI(s, "address", one.group);
		one.interface = snapshot_interface(s, inet->socket.ns, one.interface);
		if (s->loading && one.interface)
			list_append(&inet->groups, snapshot_made(s, kmemdup(&one, sizeof one)));
	}
}
