/* Which connection a segment, or an error about one, belongs to. */
#include "net/tcp/wire/flow.h"
#include "net/tcp/wire/minisock.h"

static struct flow *find_flow(const struct wire *wire, struct endpoint local, struct endpoint remote)
{
	struct tcp_socket *tcp = tcp_find_connection(wire->interface->ns, local, remote);
	return tcp && tcp->transport && tcp->interface == wire->interface ? tcp->link : NULL;
}

int tcp_wire_receive(const struct ip_packet *packet)
{
	struct wire *wire = packet->wire;
	struct segment segment;
	if (!segment_parse(packet->payload, &segment) || !ip_checksum_good(packet))
		return -EBADMSG;
	if (packet->to_many)
		return -EADDRNOTAVAIL;
	struct endpoint local = { packet->to, segment.to_port }, remote = { packet->from, segment.from_port };
	struct flow *flow = find_flow(wire, local, remote);
	if (flow && flow_opening(flow))
		return flow_receive_opening(flow, packet, &segment);
	if (flow)
		return flow_receive(flow, &segment);
	struct minisock *old = minisock_find(&wire->tcp.time_wait, wire, local, remote);
	return old && time_wait_receive(old, &segment) ? 0 : listen_receive(packet, &segment);
}

/* Only one that quotes a number in flight is believed, and none ends an open connection (RFC 5927). */
int tcp_wire_report(const struct ip_packet *sent, const struct icmp_error *error)
{
	struct reader quote = sent->payload;
	struct tcphdr header;
	if (!reader_copy(&quote, &header, offsetof(struct tcphdr, th_ack)))
		return -EBADMSG;
	struct flow *flow = find_flow(sent->wire, (struct endpoint){ sent->from, be16toh(header.th_sport) },
				      (struct endpoint){ sent->to, be16toh(header.th_dport) });
	if (!flow)
		return 0;
	int64_t at = position_near(flow->unacknowledged, flow->terms.own_base, be32toh(header.th_seq));
	if (at < flow->unacknowledged || at > flow->next)
		return -ERANGE;
	if (error->error == EMSGSIZE) {
		path_mtu_lower(sent->wire, sent->to, error->info);
		flow_fit_path(flow);
	} else if (flow_opening(flow)) {
		tcp_fail(flow->tcp, error->error);
	} else {
		flow->soft_error = error->error;
	}
	return 0;
}
