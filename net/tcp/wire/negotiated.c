/* Negotiates TCP options in the handshake, and builds segments with no data, such as SYN and RST. */
#include "net/tcp/wire/negotiated.h"

#include "common/dns.h"
#include "net/ip/siphash.h"

enum { SEQUENCE_TICK_NS = 64, MSS_MIN = 88, MSS_ASSUMED_V4 = 536, MSS_ASSUMED_V6 = 1220 };

uint64_t endpoints_hash(const struct wire *wire, struct endpoint local, struct endpoint remote)
{
	struct {
		ip_t addresses[2];
		uint16_t ports[2];
	} both = { { local.address, remote.address }, { local.port, remote.port } };
	return siphash(wire->secret, reader_over(&both, sizeof both));
}

/* Sequence numbers and timestamps start at a secret offset, and rise from one connection of a pair of
 * endpoints to the next (RFC 6528). */
int negotiated_offer(struct tcp_negotiated *negotiated, struct wire *wire, const struct tcp_socket *tcp,
		     struct endpoint local, struct endpoint remote)
{
	uint64_t hash = endpoints_hash(wire, local, remote);
	*negotiated = (struct tcp_negotiated){
		.local_port = local.port,
		.remote_port = remote.port,
		.own_base = hash + wire_now(wire) / SEQUENCE_TICK_NS,
		.first_window = MIN(tcp_receive_room(tcp),
				    MIN((size_t)tcp->options.window_clamp ?: TCP_MAXWIN, TCP_MAXWIN)),
		.scaling = wire->interface->ns->settings.tcp_window_scaling,
		.sack = wire->interface->ns->settings.tcp_sack,
		.stamps = wire->interface->ns->settings.tcp_timestamps,
		.stamp_offset = hash >> 32,
	};
	int err = ip_path_find(wire, local.address, remote.address, IPPROTO_TCP, &negotiated->path);
	if (err)
		return err;
	negotiated->path.ttl = inet_ttl(&tcp->inet, remote.address);
	negotiated->path.tos = inet_tos(&tcp->inet, remote.address);
	int link_mss = (int)ip_link_room(&negotiated->path) - (int)sizeof(struct tcphdr);
	negotiated->own_mss = MAX(MIN(link_mss, tcp->options.max_segment ?: UINT16_MAX), MSS_MIN);
	return 0;
}

void negotiated_agree(struct tcp_negotiated *negotiated, const struct segment *syn)
{
	negotiated->peer_base = syn->seq - SYN_POSITION;
	negotiated->peer_mss = MAX(syn->mss
					   ?: ip_is_v4(negotiated->path.to) ? MSS_ASSUMED_V4
									    : MSS_ASSUMED_V6,
				   MSS_MIN);
	negotiated->scaling &= syn->has_scale;
	negotiated->peer_scale = negotiated->scaling ? MIN(syn->scale, TCP_MAX_WINSHIFT) : 0;
	negotiated->sack &= syn->sack_permitted;
	negotiated->stamps &= syn->has_stamps;
	negotiated->peer_stamp = syn->stamp;
}

uint32_t negotiated_timestamp(const struct tcp_negotiated *negotiated)
{
	return negotiated->stamp_offset + wire_now(negotiated->path.wire) / NS_PER_MS;
}

uint64_t negotiated_echo_age_ns(const struct tcp_negotiated *negotiated, const struct segment *segment)
{
	return negotiated->stamps && segment->has_stamps
		       ? (negotiated_timestamp(negotiated) - segment->echo) * NS_PER_MS
		       : FOREVER;
}

struct segment negotiated_segment(const struct tcp_negotiated *negotiated, uint8_t flags, int64_t at,
				  int64_t acknowledged)
{
	return (struct segment){
		.from_port = negotiated->local_port,
		.to_port = negotiated->remote_port,
		.seq = negotiated->own_base + at,
		.ack = flags & TH_ACK ? negotiated->peer_base + acknowledged : 0,
		.flags = flags,
		.has_stamps = negotiated->stamps,
		.stamp = negotiated_timestamp(negotiated),
		.echo = negotiated->peer_stamp,
	};
}

static void queue_bare(const struct ip_path *path, const struct segment *segment)
{
	struct frame frame = { 0 };
	path->wire->interface->ns->counters.tcp_resets_sent += !!(segment->flags & TH_RST);
	segment_prepend(segment, &frame);
	ip_queue(path, &frame);
}

void negotiated_queue(const struct tcp_negotiated *negotiated, struct segment segment)
{
	queue_bare(&negotiated->path, &segment);
}

void negotiated_queue_syn(const struct tcp_negotiated *negotiated, bool with_ack)
{
	struct segment syn =
		negotiated_segment(negotiated, TH_SYN | (with_ack ? TH_ACK : 0), SYN_POSITION, 0);
	syn.window = negotiated->first_window;
	syn.mss = negotiated->own_mss;
	syn.has_scale = negotiated->scaling;
	syn.scale = OWN_WINDOW_SCALE;
	syn.sack_permitted = negotiated->sack;
	negotiated_queue(negotiated, syn);
}

void tcp_wire_refuse(const struct ip_packet *packet, const struct segment *segment)
{
	if (packet->wire->host_hears_dns && segment->from_port == DNS_PORT)
		return;
	struct segment reset = { segment->to_port, segment->from_port, .flags = TH_RST };
	if (segment->flags & TH_ACK) {
		reset.seq = segment->ack;
	} else {
		reset.ack = segment->seq + segment_length(segment);
		reset.flags |= TH_ACK;
	}
	struct ip_path path;
	if (!(segment->flags & TH_RST) &&
	    !ip_path_find(packet->wire, packet->to, packet->from, IPPROTO_TCP, &path))
		queue_bare(&path, &reset);
}
