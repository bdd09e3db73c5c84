/* Negotiating a connection, and the segments that carry no data. */
#include "net/tcp/wire/terms.h"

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

/* Numbers and timestamps start at a secret, and rise from one connection of a pair to the next (RFC 6528). */
int terms_offer(struct terms *terms, struct wire *wire, const struct tcp_socket *tcp, struct endpoint local,
		struct endpoint remote)
{
	uint64_t hash = endpoints_hash(wire, local, remote);
	*terms = (struct terms){
		.local_port = local.port,
		.remote_port = remote.port,
		.own_base = hash + wire_now(wire) / SEQUENCE_TICK_NS,
		.first_window = MIN(tcp_receive_room(tcp),
				    MIN((size_t)tcp->options.window_clamp ?: TCP_MAXWIN, TCP_MAXWIN)),
		.scaling = true,
		.sack = true,
		.stamps = true,
		.stamp_offset = hash >> 32,
	};
	int err = ip_path_find(wire, local.address, remote.address, IPPROTO_TCP, &terms->path);
	if (err)
		return err;
	terms->path.ttl = inet_ttl(&tcp->inet, remote.address);
	terms->path.tos = inet_tos(&tcp->inet, remote.address);
	int link_mss = (int)ip_link_room(&terms->path) - (int)sizeof(struct tcphdr);
	terms->own_mss = MAX(MIN(link_mss, tcp->options.max_segment ?: UINT16_MAX), MSS_MIN);
	return 0;
}

void terms_agree(struct terms *terms, const struct segment *syn)
{
	terms->peer_base = syn->seq - SYN_POSITION;
	terms->peer_mss = MAX(syn->mss
				      ?: ip_is_v4(terms->path.to) ? MSS_ASSUMED_V4
								  : MSS_ASSUMED_V6,
			      MSS_MIN);
	terms->scaling = syn->has_scale;
	terms->peer_scale = MIN(syn->scale, TCP_MAX_WINSHIFT);
	terms->sack = syn->sack_permitted;
	terms->stamps = syn->has_stamps;
	terms->peer_stamp = syn->stamp;
}

uint32_t terms_stamp(const struct terms *terms)
{
	return terms->stamp_offset + wire_now(terms->path.wire) / NS_PER_MS;
}

uint64_t terms_echo_age_ns(const struct terms *terms, const struct segment *segment)
{
	return terms->stamps && segment->has_stamps ? (terms_stamp(terms) - segment->echo) * NS_PER_MS
						    : FOREVER;
}

struct segment terms_segment(const struct terms *terms, uint8_t flags, int64_t at, int64_t acknowledged)
{
	return (struct segment){
		.from_port = terms->local_port,
		.to_port = terms->remote_port,
		.seq = terms->own_base + at,
		.ack = flags & TH_ACK ? terms->peer_base + acknowledged : 0,
		.flags = flags,
		.has_stamps = terms->stamps,
		.stamp = terms_stamp(terms),
		.echo = terms->peer_stamp,
	};
}

static void queue_bare(const struct ip_path *path, const struct segment *segment)
{
	struct frame frame = { 0 };
	segment_prepend(segment, &frame);
	ip_queue(path, &frame);
}

void terms_queue(const struct terms *terms, struct segment segment)
{
	queue_bare(&terms->path, &segment);
}

void terms_queue_syn(const struct terms *terms, bool with_ack)
{
	struct segment syn = terms_segment(terms, TH_SYN | (with_ack ? TH_ACK : 0), SYN_POSITION, 0);
	syn.window = terms->first_window;
	syn.mss = terms->own_mss;
	syn.has_scale = terms->scaling;
	syn.scale = OWN_WINDOW_SCALE;
	syn.sack_permitted = terms->sack;
	terms_queue(terms, syn);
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
