/* The operations of UDP and ICMP echo sockets, except for sending, which is in output.c. */
#include "net/udp/udp.h"

#include <linux/sockios.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include "net/ip/error_queue.h"
#include "net/ip/ports.h"
#include "net/options.h"
#include "net/snapshot/snapshot.h"

static int udp_connect(struct caller *c, struct socket *s, const struct socket_address *address, int flags)
{
	struct inet_socket *inet = inet_of(s);
	if (address->family == AF_UNSPEC) {
		s->state = TCP_CLOSE;
		port_disconnect(inet);
		inet->local.port = inet->port_chosen ? inet->local.port : 0;
		return 0;
	}
	if (!port_held(inet) && port_claim(inet, 0))
		return -EAGAIN;
	struct endpoint remote;
	struct route_result route;
	int scope;
	int err = udp_parse_peer(s, address, &remote, &scope)
			  ?: udp_route(inet, &remote.address, scope, &route);
	if (err)
		return err;
	if (s->protocol != IPPROTO_UDP)
		remote.port = 0; /* an echo reply comes from none */
	ip_t source = inet->address_chosen ? inet->local.address : route.source;
	port_connect(inet, (struct endpoint){ source, inet->local.port }, remote);
	s->options.device = scope ?: s->options.device;
	s->state = TCP_ESTABLISHED;
	return 0;
}

/* Even the one that fails wakes a reader, which programs rely on. */
static int udp_shutdown(struct socket *s, enum shut how)
{
	s->shutdown |= how;
	socket_wake(s, 0);
	return s->state == TCP_ESTABLISHED ? 0 : -ENOTCONN;
}

static ssize_t udp_receive(struct caller *c, struct socket *s, struct socket_message *m)
{
	struct udp_socket *udp = udp_of(s);
	if (!(m->flags & MSG_ERRQUEUE))
		return datagram_queue_receive(c, s, &udp->received, m);
	ssize_t result = error_queue_receive(&udp->inet, m);
	bool queues_errors = udp->inet.options.report_errors || udp->inet.options.report_errors6;
	if (result >= 0 && queues_errors && !udp->inet.errors.cost)
		s->error = 0;
	return result;
}

static uint32_t udp_poll(struct socket *s)
{
	const struct udp_socket *udp = udp_of(s);
	return socket_poll_state(s) | POLL_WRITABLE | POLLWRBAND | (udp->received.cost ? POLL_READABLE : 0) |
	       error_queue_poll(&udp->inet);
}

static const struct datagram_queue *udp_datagrams(const struct socket *s)
{
	return &udp_of(s)->received;
}

static uint64_t udp_sent_count(const struct socket *s, bool written)
{
	return udp_of(s)->stamped;
}

static int udp_measure(const struct socket *s, uint32_t request)
{
	if (request == SIOCINQ)
		return datagram_queue_next_size(&udp_of(s)->received);
	return request == SIOCOUTQ ? (int)udp_of(s)->corked.size : -ENOTTY;
}

static const struct int_option plain_options[] = {
	FLAG_OPTION(UDP_CORK, struct udp_socket, cork),
	FLAG_OPTION(UDP_GRO, struct udp_socket, takes_joined),
	RANGE_OPTION(UDP_SEGMENT, struct udp_socket, segment_size, 0, UINT16_MAX),
	{ 0 },
};

static int udp_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value)
{
	if (s->type == SOCK_RAW && (level == SOL_RAW || level == SOL_ICMPV6))
		return raw_set_option(s, level, name, value);
	if (level != SOL_UDP)
		return inet_set_option(c, s, level, name, value);
	int number;
	if (!reader_copy(&value, &number, sizeof number))
		return -EINVAL;
	int err = int_option_set(plain_options, udp_of(s), name, number);
	if (name == UDP_CORK && !number)
		udp_flush(udp_of(s));
	return err;
}

static int udp_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	if (level != SOL_UDP)
		return inet_get_option(c, s, level, name, out);
	return int_option_get(plain_options, udp_of(s), name, out);
}

static void udp_close(struct socket *s)
{
	struct udp_socket *udp = udp_of(s);
	port_release(&udp->inet);
	inet_destroy(&udp->inet);
	datagram_queue_clear(&udp->received);
	buffer_free(&udp->corked);
}

static const struct socket_ops udp_ops = {
	.bind = inet_bind,
	.connect = udp_connect,
	.shutdown = udp_shutdown,
	.name = inet_name,
	.peer_name = inet_peer_name,
	.send = udp_send,
	.receive = udp_receive,
	.poll = udp_poll,
	.measure = udp_measure,
	.datagrams = udp_datagrams,
	.sent_count = udp_sent_count,
	.set_option = udp_set_option,
	.get_option = udp_get_option,
	.close = udp_close,
};

struct inet_socket *udp_new(struct net_ns *ns, int protocol)
{
	struct udp_socket *udp = socket_alloc(sizeof *udp, &udp_ops, ns);
	if (!udp)
		return NULL;
	udp->inet.ports = protocol == IPPROTO_UDP ? &ns->udp_ports : &ns->icmp_ports;
	return &udp->inet;
}

/* The datagram takes the route that the restoring sandbox has for it. */
static void corked_fields(struct snapshot *s, struct udp_socket *udp)
{
	const struct socket *socket = &udp->inet.socket;
	struct ip_datagram *header = &udp->corked_header;
	endpoint_snapshot(s, "from", &header->from);
	endpoint_snapshot(s, "to", &header->to);
	SNAP(s, "ttl", header->ttl);
	SNAP(s, "tos", header->tos);
	SNAP_WITHIN(s, "segment_size", udp->corked_segment_size, 0, UINT16_MAX);
	SNAP(s, "stamps", udp->corked_stamps);
	const struct interface *interface = snapshot_interface(s, socket->ns, header->interface);
	struct reader data = snap_bytes(s, "data", udp->corked.data, udp->corked.size);
	if (!s->loading)
		return;
	snap_check(s, socket->protocol == IPPROTO_UDP, "protocol");
	struct route_result route = { 0 };
	int device = interface && interface != socket->ns->loopback ? interface->index : 0;
	snapshot_try(s, udp_route(&udp->inet, &header->to.address, device, &route),
		     "route a datagram that a socket is holding back");
	header->protocol = IPPROTO_UDP;
	header->interface = route.interface;
	udp->corked_next_hop = route.next_hop;
	snap_check(s, ip_family(header->from.address) == ip_family(header->to.address), "from");
	snap_check(s, data.left <= udp_payload_max(header), "data");
	buffer_append(&udp->corked, data.next, data.left);
	snapshot_made(s, udp->corked.data);
}

static void *snapshot_udp(struct snapshot *s, void *object)
{
	struct socket identity, *socket = object;
	socket_snapshot_identity(s, socket, &identity);
	bool is_icmp = identity.protocol == (identity.family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	snap_check(s,
		   identity.type == SOCK_DGRAM ? is_icmp || identity.protocol == IPPROTO_UDP
					       : is_icmp && identity.type == SOCK_RAW,
		   "protocol");
	socket = socket ?: snapshot_made(s, udp_new(identity.ns, identity.protocol));
	struct udp_socket *udp = udp_of(socket);
	socket_snapshot_fields(s, socket, &identity);
	inet_snapshot_fields(s, &udp->inet);
	datagram_queue_snapshot(s, "received", socket, &udp->received);
	datagram_queue_snapshot(s, "error", socket, &udp->inet.errors);
	SNAP(s, "stamped", udp->stamped);
	SNAP(s, "filters_replies", udp->filters_replies);
	SNAP(s, "cork", udp->cork);
	SNAP_WITHIN(s, "segment_size", udp->segment_size, 0, UINT16_MAX);
	SNAP(s, "takes_joined", udp->takes_joined);
	SNAP_IF(s, "corked", udp->corked.data)
		corked_fields(s, udp);
	return socket;
}

SNAPSHOT_TYPE(socket, udp, &udp_ops, snapshot_udp);
