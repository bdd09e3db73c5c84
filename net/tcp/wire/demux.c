/* Finds the connection or the listener for each TCP segment or ICMP error that IP input receives. */
#include "net/tcp/wire/minisock.h"
#include "net/tcp/wire/tcb.h"

static struct tcb *find_tcb(const struct wire *wire, struct endpoint local, struct endpoint remote)
{
	struct tcp_socket *tcp = tcp_find_connection(wire->interface->ns, local, remote);
	return tcp && tcp->transport && tcp->interface == wire->interface ? tcp->link : NULL;
}

static bool is_filtered_out(const struct ip_packet *packet, const struct segment *segment,
			    const struct tcb *tcb)
{
	const struct ip_datagram datagram = { IPPROTO_TCP,
					      { packet->from, segment->from_port },
					      { packet->to, segment->to_port },
					      packet->wire->interface,
					      packet->ttl,
					      packet->tos,
					      segment->payload };
	const struct tcp_socket *tcp =
		tcb ? tcb->tcp : tcp_find_listener(datagram.interface, datagram.to, datagram.from);
	struct reader header =
		reader_over(packet->payload.next, packet->payload.left - segment->payload.left);
	return tcp && tcp_filters(tcp) && !tcp_takes_segment(tcp, &datagram, header);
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
	struct tcb *tcb = find_tcb(wire, local, remote);
	if (is_filtered_out(packet, &segment, tcb))
		return -EPERM;
	if (tcb && tcb_opening(tcb))
		return tcb_receive_opening(tcb, packet, &segment);
	if (tcb)
		return tcb_receive(tcb, &segment);
	struct minisock *old = minisock_find(&wire->tcp.time_wait, wire, local, remote);
	return old && time_wait_receive(old, &segment) ? 0 : listen_receive(packet, &segment);
}

/* An ICMP error is believed only if it quotes a sequence number in flight, and it never ends an open
 * connection (RFC 5927). */
int tcp_wire_report(const struct ip_packet *sent, const struct icmp_error *error)
{
	struct reader quote = sent->payload;
	struct tcphdr header;
	if (!reader_copy(&quote, &header, offsetof(struct tcphdr, th_ack)))
		return -EBADMSG;
	struct tcb *tcb = find_tcb(sent->wire, (struct endpoint){ sent->from, be16toh(header.th_sport) },
				   (struct endpoint){ sent->to, be16toh(header.th_dport) });
	if (!tcb)
		return 0;
	int64_t at = position_near(tcb->unacknowledged, tcb->negotiated.own_base, be32toh(header.th_seq));
	if (at < tcb->unacknowledged || at > tcb->next)
		return -ERANGE;
	if (error->error == EMSGSIZE) {
		path_mtu_lower(sent->wire, sent->to, error->info);
		tcb_fit_path(tcb);
	} else if (tcb_opening(tcb)) {
		tcp_fail(tcb->tcp, error->error);
	} else {
		tcb->soft_error = error->error;
	}
	return 0;
}
