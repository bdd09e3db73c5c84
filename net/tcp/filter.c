/* What a TCP socket refuses, by its filter or by IP_MINTTL. Where there are no segments, one is made up for a
 * connection's start and for its data. What is refused there waits until an option changes, as a peer would
 * send it again. */
#include "net/filter.h"
#include "net/ip/headers.h"
#include "net/tcp/transport.h"

bool tcp_takes_segment(const struct tcp_socket *tcp, const struct ip_datagram *segment, struct reader header)
{
	const struct inet_options *options = &tcp->inet.options;
	if (segment->ttl < (ip_is_v4(segment->from.address) ? options->min_ttl : options->min_hop_limit))
		return false;
	struct frame storage = { 0 };
	struct bpf_packet packet = headers_make_up(segment, header, &storage);
	return socket_filter(&tcp->inet.socket, &packet);
}

static struct tcphdr header_for(const struct ip_datagram *segment, uint8_t flags)
{
	return (struct tcphdr){ .th_sport = htobe16(segment->from.port),
				.th_dport = htobe16(segment->to.port),
				.th_off = sizeof(struct tcphdr) / sizeof(uint32_t),
				.th_flags = flags,
				.th_win = UINT16_MAX };
}

bool tcp_takes_connection(const struct tcp_socket *listener, struct interface *interface,
			  struct endpoint local, struct endpoint remote, uint8_t ttl)
{
	const struct ip_datagram segment = { IPPROTO_TCP, remote, local, interface, ttl };
	const struct tcphdr header = header_for(&segment, TH_SYN);
	return !tcp_filters(listener) ||
	       tcp_takes_segment(listener, &segment, reader_over(&header, sizeof header));
}

bool tcp_takes_data(const struct tcp_socket *tcp, const struct tcp_socket *sender)
{
	const struct inet_socket *inet = &tcp->inet;
	struct ip_datagram segment = { IPPROTO_TCP, inet->remote, inet->local, tcp->interface,
				       tcp->interface->ns->settings.default_ttl };
	if (sender) {
		const void *data = NULL;
		size_t size = sender->sending.size ? stream_buffer_piece(&sender->sending, 0, &data) : 0;
		segment.payload = reader_over(data, size);
		segment.ttl = inet_ttl(&sender->inet, inet->local.address);
	}
	const struct tcphdr header = header_for(&segment, TH_ACK | TH_PUSH);
	return tcp_takes_segment(tcp, &segment, reader_over(&header, sizeof header));
}

void tcp_append_headers(const struct tcp_socket *tcp, struct buffer *out)
{
	const struct inet_socket *inet = &tcp->inet;
	const struct ip_datagram segment = { IPPROTO_TCP, inet->local, inet->remote, tcp->interface,
					     inet_ttl(inet, inet->remote.address) };
	const struct tcphdr header = header_for(&segment, TH_ACK | TH_PUSH);
	struct frame storage = { 0 };
	const struct bpf_packet packet =
		headers_make_up(&segment, reader_over(&header, sizeof header), &storage);
	headers_append_frame(&packet, out);
}
