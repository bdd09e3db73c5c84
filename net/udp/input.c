/* Delivers received datagrams and ICMP errors to the UDP and echo sockets that they are for. */
#include "net/filter.h"
#include "net/ip/error_queue.h"
#include "net/ip/multicast.h"
#include "net/ip/ports.h"
#include "net/udp/udp.h"

static void annotate(const struct inet_socket *inet, const struct ip_datagram *datagram, struct buffer *out)
{
	const struct inet_options *options = &inet->options;
	ip_t to = datagram->to.address;
	const struct interface *interface = interface_owning(inet->socket.ns, to) ?: datagram->interface;
	struct socket_address destination = inet_format(ip_family(to), datagram->to, interface->index);
	if (datagram->segment_size)
		control_append_int(out, SOL_UDP, UDP_GRO, datagram->segment_size);
	if (options->want_info6)
		control_append(out, SOL_IPV6, IPV6_PKTINFO, &(struct in6_pktinfo){ to, interface->index },
			       sizeof(struct in6_pktinfo));
	if (!ip_is_v4(to)) {
		if (options->want_hop_limit)
			control_append_int(out, SOL_IPV6, IPV6_HOPLIMIT, datagram->ttl);
		if (options->want_traffic_class)
			control_append_int(out, SOL_IPV6, IPV6_TCLASS, datagram->tos);
		if (options->want_destination6)
			control_append(out, SOL_IPV6, IPV6_ORIGDSTADDR, destination.bytes, destination.size);
		return;
	}
	if (options->want_info) {
		const struct ip_prefix *own = interface_address(interface, AF_INET);
		bool to_many = ip_is_multicast(to) || ip_is_broadcast(inet->socket.ns, to);
		struct in_pktinfo info = { interface->index,
					   { ip_to_v4(to_many && own ? own->address : to) },
					   { ip_to_v4(to) } };
		control_append(out, SOL_IP, IP_PKTINFO, &info, sizeof info);
	}
	if (options->want_ttl)
		control_append_int(out, SOL_IP, IP_TTL, datagram->ttl);
	if (options->want_tos)
		control_append(out, SOL_IP, IP_TOS, &datagram->tos, sizeof datagram->tos);
	if (options->want_destination)
		control_append(out, SOL_IP, IP_ORIGDSTADDR, destination.bytes, destination.size);
}

struct bpf_packet udp_make_up_packet(const struct ip_datagram *datagram, struct udp_headers *storage)
{
	storage->udp = (struct udphdr){ .source = htobe16(datagram->from.port),
					.dest = htobe16(datagram->to.port),
					.len = htobe16(sizeof storage->udp + datagram->payload.left) };
	size_t header_size = datagram->protocol == IPPROTO_UDP ? sizeof storage->udp : 0;
	return headers_make_up(datagram, reader_over(&storage->udp, header_size), &storage->ip);
}

static bool passes_filter(const struct socket *s, const struct ip_datagram *datagram, struct reader *payload)
{
	struct udp_headers storage = { 0 };
	struct bpf_packet packet = udp_make_up_packet(datagram, &storage);
	bool taken = socket_filter(s, &packet);
	*payload = packet.body;
	return taken;
}

void udp_enqueue(struct inet_socket *inet, const struct ip_datagram *datagram)
{
	struct socket *s = &inet->socket;
	struct datagram_queue *queue = &udp_of(s)->received;
	struct ip_counters *counters = net_ip_counters(s->ns, datagram->to.address);
	struct reader payload = datagram->payload;
	bool udp = datagram->protocol == IPPROTO_UDP;
	if (s->filter.size && !passes_filter(s, datagram, &payload)) {
		queue->drops++;
		counters->udp_filtered += udp;
		return;
	}
	if (datagram_queue_full(s, queue)) {
		queue->drops++;
		counters->udp_overflows += udp;
		return;
	}
	counters->udp_received += udp;
	AUTO_BUFFER annotations = { 0 };
	annotate(inet, datagram, &annotations);
	struct socket_address from = inet_format(s->family, datagram->from, datagram->interface->index);
	datagram_queue_push(s, queue, &from, &annotations, payload);
}

static struct tree *ports_for(const struct ip_datagram *datagram)
{
	struct net_ns *ns = datagram->interface->ns;
	return datagram->protocol == IPPROTO_UDP ? &ns->udp_ports : &ns->icmp_ports;
}

static struct inet_socket *find_socket(const struct ip_datagram *datagram, struct endpoint local,
				       struct endpoint remote)
{
	const struct tree *ports = ports_for(datagram);
	if (datagram->protocol != IPPROTO_UDP)
		remote.port = 0;
	return port_find_connected(ports, local, remote)
		       ?: port_find_bound(ports, TCP_CLOSE, local, remote, datagram->interface,
					  datagram->payload);
}

bool udp_arrives_whole(const struct ip_datagram *segments)
{
	const struct net_ns *ns = segments->interface->ns;
	if (segments->interface != ns->loopback || !interface_owning(ns, segments->to.address))
		return false;
	const struct inet_socket *inet = find_socket(segments, segments->to, segments->from);
	return inet && udp_of(&inet->socket)->takes_joined;
}

static bool anyone_in_group(const struct ip_datagram *datagram)
{
	tree_for_each(inet, ports_for(datagram), struct inet_socket, node)
		if (inet_in_group(inet, datagram->to.address, datagram->interface))
			return true;
	return false;
}

static void deliver_to_all(const struct ip_datagram *datagram)
{
	ip_t to = datagram->to.address;
	if (ip_is_multicast(to) && !ip_equal(to, all_hosts_group(ip_family(to))) &&
	    !anyone_in_group(datagram))
		return;
	port_for_each(inet, ports_for(datagram), datagram->to.port)
		if (port_covers(inet, to, datagram->interface) &&
		    (!inet->remote.port || endpoint_equal(inet->remote, datagram->from)) &&
		    (!ip_is_multicast(to) || inet_hears_group(inet, datagram)))
			udp_enqueue(inet, datagram);
}

bool udp_deliver(const struct ip_datagram *datagram)
{
	if (ip_is_multicast(datagram->to.address) ||
	    ip_is_broadcast(datagram->interface->ns, datagram->to.address)) {
		deliver_to_all(datagram);
		return true;
	}
	struct inet_socket *inet = find_socket(datagram, datagram->to, datagram->from);
	if (inet && inet->socket.type != SOCK_RAW)
		udp_enqueue(inet, datagram);
	if (datagram->protocol != IPPROTO_UDP)
		raw_deliver(datagram);
	else
		net_ip_counters(datagram->interface->ns, datagram->to.address)->udp_unwanted += !inet;
	return inet;
}

static void queue_error(struct inet_socket *inet, const struct ip_datagram *sent,
			const struct icmp_error *error)
{
	struct socket_address to = inet_format(inet->socket.family, sent->to, sent->interface->index);
	struct socket_address reporter = inet_format(
		inet->socket.family, (struct endpoint){ error->reporter }, sent->interface->index);
	const struct sock_extended_err report = { error->error,
						  ip_is_v4(sent->to.address) ? SO_EE_ORIGIN_ICMP
									     : SO_EE_ORIGIN_ICMP6,
						  error->type, error->code, .ee_info = error->info };
	error_queue_push(inet, report, &reporter, &to, sent->payload);
}

void udp_report(const struct ip_datagram *sent, const struct icmp_error *error)
{
	struct inet_socket *inet = find_socket(sent, sent->from, sent->to);
	if (!inet)
		return;
	if (ip_is_v4(sent->to.address) ? inet->options.report_errors : inet->options.report_errors6)
		queue_error(inet, sent, error);
	else if (inet->socket.state != TCP_ESTABLISHED || error->soft)
		return;
	inet->socket.error = error->error;
	socket_wake(&inet->socket, POLLERR);
}
