/* sendmsg on UDP and ICMP echo sockets: routes each datagram, and hands it to its interface. */
#include "net/udp/udp.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "net/ip/error_queue.h"
#include "net/ip/ports.h"

/* What the control messages of one send ask for. */
struct overrides {
	int device, ttl, tos; /* 0, -1 and -1 for the socket's own */
	ip_t source;
	uint16_t segment_size;
};

enum { SEGMENTS_MAX = 128 };

int udp_parse_peer(const struct socket *s, const struct socket_address *address, struct endpoint *out,
		   int *scope)
{
	bool takes_v4 = address->family == AF_INET && !inet_of(s)->options.v6_only;
	return inet_parse(takes_v4 ? AF_INET : s->family, address, out, scope);
}

int udp_route(const struct inet_socket *inet, ip_t *destination, int device, struct route_result *route)
{
	const struct net_ns *ns = inet->socket.ns;
	bool broadcast = ip_is_broadcast(ns, *destination);
	if (!device && ip_is_multicast(*destination))
		device = inet->options.multicast_device;
	if (!device && (broadcast || ip_is_multicast(*destination))) {
		const struct interface *home = interface_owning(ns, inet->local.address);
		device = home ? home->index : 0;
	}
	int err = inet_route(inet, destination, device, route);
	return !err && broadcast && !inet->socket.options.broadcast ? -EACCES : err;
}

static int read_byte_override(struct reader data, int min, int *out)
{
	return data.left == sizeof *out && reader_copy(&data, out, sizeof *out) && *out >= min &&
			       *out <= UINT8_MAX
		       ? 0
		       : -EINVAL;
}

static int read_v4_override(struct control *control, struct overrides *out)
{
	struct in_pktinfo info;
	switch (control->type) {
	case IP_PKTINFO:
		if (!reader_copy(&control->data, &info, sizeof info) || control->data.left)
			return -EINVAL;
		out->device = info.ipi_ifindex;
		out->source = ip_from_v4(info.ipi_spec_dst.s_addr);
		return 0;
	case IP_TTL:
		return read_byte_override(control->data, 1, &out->ttl);
	case IP_TOS:
		if (control->data.left != 1)
			return read_byte_override(control->data, 0, &out->tos);
		out->tos = *control->data.next;
		return 0;
	default:
		return -EINVAL;
	}
}

static int read_v6_override(struct control *control, struct overrides *out)
{
	struct in6_pktinfo info;
	switch (control->type) {
	case IPV6_PKTINFO:
		if (!reader_copy(&control->data, &info, sizeof info))
			return -EINVAL;
		out->device = info.ipi6_ifindex;
		out->source = info.ipi6_addr;
		return 0;
	case IPV6_HOPLIMIT:
		return read_byte_override(control->data, -1, &out->ttl);
	case IPV6_TCLASS:
		return read_byte_override(control->data, -1, &out->tos);
	default:
		return -EINVAL;
	}
}

static int read_udp_override(struct control *control, struct overrides *out)
{
	bool valid = control->type == UDP_SEGMENT && control->data.left == sizeof out->segment_size;
	return valid && reader_copy(&control->data, &out->segment_size, sizeof out->segment_size) ? 0
												  : -EINVAL;
}

static int read_overrides(const struct socket *s, struct reader controls, struct overrides *out)
{
	int err = 0;
	for (struct control control; !err && control_next(&controls, &control) > 0;) {
		if (control.level == SOL_IP)
			err = read_v4_override(&control, out);
		else if (control.level == SOL_IPV6 && s->family == AF_INET6)
			err = read_v6_override(&control, out);
		else if (control.level == SOL_UDP && s->protocol == IPPROTO_UDP)
			err = read_udp_override(&control, out);
	}
	if (!err && out->device && !interface_by_index(s->ns, out->device))
		return -ENODEV;
	return err ?: ip_is_any(out->source) || interface_owning(s->ns, out->source) ? 0 : -EINVAL;
}

static int find_destination(const struct socket *s, const struct socket_message *m, struct endpoint *to,
			    int *scope)
{
	struct socket_address address = m->address;
	if (address.family == AF_UNSPEC && s->family == AF_INET)
		address.family = AF_INET;
	if (address.size && address.family != AF_UNSPEC)
		return udp_parse_peer(s, &address, to, scope)
			       ?: to->port || s->protocol != IPPROTO_UDP ? 0
									 : -EINVAL;
	*to = inet_of(s)->remote;
	return s->state == TCP_ESTABLISHED ? 0 : -EDESTADDRREQ;
}

/* Settles all about the next datagram but its payload. */
static int address_datagram(struct udp_socket *udp, const struct socket_message *m)
{
	const struct inet_socket *inet = &udp->inet;
	struct ip_datagram *out = &udp->corked_header;
	const struct socket *s = &inet->socket;
	struct overrides overrides = { .ttl = -1, .tos = -1, .segment_size = udp->segment_size };
	struct route_result route;
	int scope = 0;
	int err = find_destination(s, m, &out->to, &scope) ?: read_overrides(s, m->control, &overrides);
	if (err || (err = udp_route(inet, &out->to.address, overrides.device ?: scope, &route)))
		return err;
	if (m->flags & MSG_DONTROUTE && !ip_equal(route.next_hop, out->to.address))
		return -ENETUNREACH;
	out->protocol = s->protocol;
	out->from = (struct endpoint){ ip_is_any(overrides.source) ? route.source : overrides.source,
				       inet->local.port };
	out->interface = route.interface;
	out->ttl = overrides.ttl < 0 ? inet_ttl(inet, out->to.address) : overrides.ttl;
	out->tos = overrides.tos < 0 ? inet_tos(inet, out->to.address) : overrides.tos;
	udp->corked_next_hop = route.next_hop;
	udp->corked_stamps = error_queue_stamps_wanted(s, m) & ~SOF_TIMESTAMPING_TX_ACK;
	udp->corked_segment_size = s->protocol == IPPROTO_UDP ? overrides.segment_size : 0;
	return ip_family(out->from.address) == ip_family(out->to.address) ? 0 : -EINVAL;
}

size_t udp_payload_max(const struct ip_datagram *datagram)
{
	size_t ip_header = ip_is_v4(datagram->to.address) ? sizeof(struct iphdr) : 0;
	return UINT16_MAX - ip_header - (datagram->protocol == IPPROTO_UDP ? sizeof(struct udphdr) : 0);
}

static size_t payload_max(const struct inet_socket *inet, const struct ip_datagram *datagram)
{
	const struct inet_options *options = &inet->options;
	bool v4 = ip_is_v4(datagram->to.address);
	bool whole = v4 ? options->mtu_discovery == IP_PMTUDISC_DO
			: options->mtu_discovery6 == IPV6_PMTUDISC_DO || options->dont_fragment6;
	if (!whole)
		return udp_payload_max(datagram);
	size_t headers = (v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr)) +
			 (datagram->protocol == IPPROTO_UDP ? sizeof(struct udphdr) : 0);
	return MIN(udp_payload_max(datagram), datagram->interface->mtu - headers);
}

static int transmit(const struct inet_socket *inet, const struct ip_datagram *datagram, ip_t next_hop)
{
	ip_t to = datagram->to.address;
	bool looped = ip_is_broadcast(inet->socket.ns, to) ||
		      (ip_is_multicast(to) &&
		       (ip_is_v4(to) ? inet->options.multicast_loop : inet->options.multicast_loop6));
	if (looped && datagram->protocol == IPPROTO_UDP && datagram->interface != inet->socket.ns->loopback)
		udp_deliver(datagram);
	return datagram->interface->ops->send_datagram(datagram, next_hop);
}

static void stamp(struct udp_socket *udp, struct reader payload)
{
	struct ip_datagram datagram = udp->corked_header;
	datagram.payload = payload;
	struct udp_headers storage = { 0 };
	const struct bpf_packet packet = udp_make_up_packet(&datagram, &storage);
	AUTO_BUFFER frame = { 0 };
	headers_append_frame(&packet, &frame);
	error_queue_stamp(&udp->inet, udp->corked_stamps, udp->stamped++ - udp->inet.socket.stamp_origin,
			  reader_over(frame.data, frame.size));
}

/* Sends one datagram or, with UDP_SEGMENT, several that each fit the link. */
static int transmit_segments(struct udp_socket *udp, struct reader payload)
{
	struct ip_datagram datagram = udp->corked_header;
	bool v4 = ip_is_v4(datagram.to.address);
	size_t step = udp->corked_segment_size ?: SIZE_MAX;
	size_t headers = sizeof(struct udphdr) + (v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
	if (udp->corked_segment_size) {
		if (headers + MIN(step, payload.left) > (size_t)datagram.interface->mtu)
			return -EMSGSIZE;
		if (payload.left > step * SEGMENTS_MAX || udp->inet.socket.options.no_check)
			return -EINVAL;
	}
	net_ip_counters(datagram.interface->ns, datagram.to.address)->udp_sent +=
		datagram.protocol == IPPROTO_UDP;
	if (udp->corked_stamps)
		stamp(udp, payload);
	datagram.payload = payload;
	if (payload.left > step && udp_arrives_whole(&datagram)) {
		datagram.segment_size = step;
		step = SIZE_MAX;
	}
	int err;
	do {
		reader_slice(&payload, MIN(step, payload.left), &datagram.payload);
		err = transmit(&udp->inet, &datagram, udp->corked_next_hop);
	} while (!err && payload.left);
	return err;
}

int udp_flush(struct udp_socket *udp)
{
	AUTO_BUFFER payload = udp->corked;
	udp->corked = (struct buffer){ 0 };
	if (payload.failed)
		return -ENOBUFS;
	return payload.data ? transmit_segments(udp, reader_over(payload.data, payload.size)) : 0;
}

/* Unless the socket is raw, its identifier replaces the guest's, as only replies with it come back. */
static int stamp_echo_request(struct udp_socket *udp)
{
	struct buffer *message = &udp->corked;
	struct ip_datagram *datagram = &udp->corked_header;
	struct icmphdr header;
	if (message->size < sizeof header)
		return -EINVAL;
	memcpy(&header, message->data, sizeof header);
	if (header.type != (datagram->protocol == IPPROTO_ICMP ? ICMP_ECHO : ICMP6_ECHO_REQUEST) ||
	    header.code)
		return -EINVAL;
	if (udp->inet.socket.type == SOCK_RAW)
		datagram->from.port = be16toh(header.un.echo.id);
	header.un.echo.id = htobe16(datagram->from.port);
	memcpy(message->data, &header, sizeof header);
	return 0;
}

static int refuse_size(struct inet_socket *inet, const struct ip_datagram *datagram)
{
	const struct socket *s = &inet->socket;
	bool v4 = ip_is_v4(datagram->to.address);
	const struct sock_extended_err report = { EMSGSIZE, SO_EE_ORIGIN_LOCAL,
						  .ee_info = MIN(datagram->interface->mtu,
								 v4 ? UINT16_MAX : INT32_MAX) };
	const struct socket_address to = inet_format(s->family, datagram->to, datagram->interface->index);
	if (v4 ? inet->options.report_errors : inet->options.report_errors6)
		error_queue_push(inet, report, &(struct socket_address){ 0 }, &to, (struct reader){ 0 });
	return -EMSGSIZE;
}

static int send_datagram(struct udp_socket *udp, const struct socket_message *m)
{
	struct socket *s = &udp->inet.socket;
	int err = udp->corked.data ? 0 : address_datagram(udp, m);
	if (err)
		return err;
	if (udp->corked.size + m->size > payload_max(&udp->inet, &udp->corked_header))
		return refuse_size(&udp->inet, &udp->corked_header);
	if (s->error || s->shutdown & SHUT_SENDING)
		return socket_take_error(s) ?: -EPIPE;

	bool more = s->protocol == IPPROTO_UDP && (udp->cork || m->flags & MSG_MORE);
	if (s->protocol == IPPROTO_UDP && !more && !udp->corked.data)
		return transmit_segments(udp, reader_over(m->data, m->size));
	buffer_append(&udp->corked, m->data, m->size);
	if (s->protocol != IPPROTO_UDP && (err = stamp_echo_request(udp)))
		return err;
	return more && !udp->corked.failed ? 0 : udp_flush(udp);
}

ssize_t udp_send(struct caller *c, struct socket *s, struct socket_message *m)
{
	struct udp_socket *udp = udp_of(s);
	if (!port_held(&udp->inet) && port_claim(&udp->inet, 0))
		return -EAGAIN;
	if (m->size > UINT16_MAX)
		return -EMSGSIZE;
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	int err = send_datagram(udp, m);
	if (err)
		buffer_free(&udp->corked);
	return err ?: (ssize_t)m->size;
}
