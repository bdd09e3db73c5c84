/* Creates, binds and names AF_INET and AF_INET6 sockets, for TCP, UDP and ICMP. */
#include "net/ip/inet.h"

#include "fs/landlock.h"
#include "net/ip/multicast.h"
#include "net/ip/ports.h"
#include "net/tcp/tcp.h"
#include "net/udp/udp.h"

enum { SOCKADDR_IN6_SIZE_MIN = offsetof(struct sockaddr_in6, sin6_scope_id) }; /* RFC 2133's */

static const struct inet_options default_options = {
	.ttl = -1,
	.hop_limit = -1,
	.multicast_ttl = 1,
	.multicast_hops = 1,
	.multicast_loop = true,
	.multicast_loop6 = true,
	.multicast_all = true,
	.multicast_all6 = true,
	.mtu_discovery = IP_PMTUDISC_WANT,
	.mtu_discovery6 = IPV6_PMTUDISC_WANT,
};

static bool may_ping(const struct net_ns *ns, const struct cred *cred)
{
	gid_t first = ns->settings.ping_groups[0], last = ns->settings.ping_groups[1];
	for (size_t i = 0; i < cred->group_count; i++)
		if (cred->groups[i] >= first && cred->groups[i] <= last)
			return true;
	return cred->gid.effective >= first && cred->gid.effective <= last;
}

/* Returns the protocol that the arguments of socket() stand for. */
static int choose_protocol(struct caller *c, const struct net_ns *ns, int family, int type, int protocol)
{
	if (protocol < 0 || protocol >= IPPROTO_MAX)
		return -EINVAL;
	if (type == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP))
		return IPPROTO_TCP;
	if (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP))
		return IPPROTO_UDP;
	bool icmp = protocol == (family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	if (type == SOCK_DGRAM && icmp)
		return may_ping(ns, c->cred) ? protocol : -EACCES;
	if (type == SOCK_RAW && icmp)
		return capable_in(c->cred, ns->owner, CAP_NET_RAW) ? protocol : -EPERM;
	c->ops->unsupported(c, "socket type and protocol", (uint64_t)type << 32 | protocol);
	if (type == SOCK_RAW && protocol)
		return -EPERM; /* as in a container without CAP_NET_RAW */
	return type == SOCK_STREAM || type == SOCK_DGRAM || type == SOCK_RAW ? -EPROTONOSUPPORT
									     : -ESOCKTNOSUPPORT;
}

int inet_create(struct caller *c, struct net_ns *ns, int family, int type, int protocol, struct socket **out)
{
	protocol = choose_protocol(c, ns, family, type, protocol);
	if (protocol < 0)
		return protocol;
	struct inet_socket *inet = protocol == IPPROTO_TCP ? tcp_new(ns) : udp_new(ns, protocol);
	if (!inet)
		return -ENOMEM;
	inet->socket.type = type;
	inet->socket.protocol = protocol;
	inet->local.address = inet->remote.address = ip_any(family);
	inet->options = default_options;
	inet->options.v6_only =
		family == AF_INET6 && (ns->settings.bind_v6_only || protocol == IPPROTO_ICMPV6);
	*out = &inet->socket;
	return 0;
}

void inet_destroy(struct inet_socket *inet)
{
	inet_leave_groups(inet);
	datagram_queue_clear(&inet->errors);
	buffer_free(&inet->selector);
}

int inet_parse(int family, const struct socket_address *address, struct endpoint *out, int *scope)
{
	if (address->size < (family == AF_INET ? sizeof address->in : SOCKADDR_IN6_SIZE_MIN))
		return -EINVAL;
	if (address->family != family)
		return -EAFNOSUPPORT;
	out->port = be16toh(address->in.sin_port);
	out->address = family == AF_INET ? ip_from_v4(address->in.sin_addr.s_addr) : address->in6.sin6_addr;
	*scope = ip_needs_scope(out->address) ? address->in6.sin6_scope_id : 0;
	return 0;
}

struct socket_address inet_format(int family, struct endpoint endpoint, int scope)
{
	struct ip_socket_address ip = endpoint_to_socket_address(family, endpoint, scope);
	struct socket_address address = { .size = ip.size };
	memcpy(address.bytes, &ip.any, ip.size);
	return address;
}

int inet_route(const struct inet_socket *inet, ip_t *destination, int device, struct route_result *route)
{
	ip_t own = inet->local.address;
	bool has_source = !ip_is_any(own) && !ip_is_multicast(own) && !ip_is_broadcast(inet->socket.ns, own);
	if (ip_is_any(*destination)) {
		int family = ip_is_v4(own) ? AF_INET : ip_family(*destination);
		*destination = has_source && family == AF_INET && ip_is_v4(own) ? own : ip_loopback(family);
	}
	if (ip_is_v4(*destination) ? inet->options.v6_only : ip_is_v4(own))
		return ip_is_v4(own) ? -EAFNOSUPPORT : -ENETUNREACH;
	device = device ?: inet->socket.options.device;
	if (!device && inet->socket.type != SOCK_STREAM && !ip_is_multicast(*destination))
		device = inet->options.unicast_device;
	if (ip_needs_scope(*destination) && !device)
		return -EINVAL;
	int err = route_find(inet->socket.ns, *destination, device, route);
	if (!err && inet->socket.options.dont_route && !ip_equal(route->next_hop, *destination))
		return -ENETUNREACH;
	if (err || !has_source)
		return err;
	route->source = own;
	return ip_is_loopback(own) && route->interface != inet->socket.ns->loopback ? -EINVAL : 0;
}

uint8_t inet_ttl(const struct inet_socket *inet, ip_t destination)
{
	const struct inet_options *options = &inet->options;
	if (ip_is_multicast(destination))
		return ip_is_v4(destination) ? options->multicast_ttl : options->multicast_hops;
	int ttl = ip_is_v4(destination) ? options->ttl : options->hop_limit;
	return ttl < 0 ? inet->socket.ns->settings.default_ttl : ttl;
}

uint8_t inet_tos(const struct inet_socket *inet, ip_t destination)
{
	return ip_is_v4(destination) ? inet->options.tos : inet->options.traffic_class;
}

static int check_bind_address(const struct inet_socket *inet, ip_t address, int device)
{
	const struct socket *s = &inet->socket;
	if ((ip_is_v4(address) && inet->options.v6_only) || (ip_needs_scope(address) && !device))
		return -EINVAL;
	if (ip_is_multicast(address))
		return s->type == SOCK_STREAM && !ip_is_v4(address) ? -EINVAL : 0;
	bool available =
		ip_is_any(address) || interface_owning(s->ns, address) || ip_is_broadcast(s->ns, address);
	bool anywhere = inet->options.free_bind || inet->options.transparent ||
			s->ns->settings.bind_anywhere[!ip_is_v4(address)];
	return available || anywhere ? 0 : -EADDRNOTAVAIL;
}

int inet_bind(struct caller *c, struct socket *s, const struct socket_address *address)
{
	struct inet_socket *inet = inet_of(s);
	struct socket_address spelled = *address;
	if (s->family == AF_INET && spelled.family == AF_UNSPEC && !spelled.in.sin_addr.s_addr)
		spelled.family = AF_INET; /* Linux forgives old programs this */
	struct endpoint local;
	int scope;
	int err = inet_parse(s->family, &spelled, &local, &scope);
	if (!err && s->protocol == IPPROTO_TCP)
		err = landlock_check_port(c, local.port, RIGHT_BIND_TCP);
	if (err || (err = check_bind_address(inet, local.address, scope ?: s->options.device)))
		return err;
	bool is_ping = inet->ports == &s->ns->icmp_ports;
	if (local.port && local.port < s->ns->settings.first_unprivileged_port && !is_ping &&
	    !capable_in(c->cred, s->ns->owner, CAP_NET_BIND_SERVICE))
		return -EACCES;
	if (s->state != TCP_CLOSE || port_held(inet))
		return -EINVAL;

	inet->local.address = local.address;
	if (local.port || !inet->options.bind_without_port)
		err = port_claim(inet, local.port);
	if (err) {
		inet->local.address = ip_any(s->family);
		return err;
	}
	inet->address_chosen = !ip_is_any(local.address);
	inet->port_chosen = local.port;
	s->options.device = scope ?: s->options.device;
	if (inet->address_chosen && !ip_is_v4(local.address))
		inet->options.v6_only = true;
	return 0;
}

int inet_name(const struct socket *s, struct socket_address *out)
{
	*out = inet_format(s->family, inet_of(s)->local, s->options.device);
	return 0;
}

int inet_peer_name(const struct socket *s, struct socket_address *out)
{
	const struct inet_socket *inet = inet_of(s);
	*out = inet_format(s->family, inet->remote, s->options.device);
	return inet->remote.port && s->state != TCP_CLOSE && s->state != TCP_SYN_SENT ? 0 : -ENOTCONN;
}
