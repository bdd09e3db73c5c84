/* IP output: writes the headers for TCP, UDP and ICMP, and fragments what exceeds the MTU. */
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "common/heap.h"
#include "net/ip/checksum.h"
#include "net/ip/packet.h"
#include "net/ip/route.h"
#include "net/ip/siphash.h"

int ip_path_find(struct wire *wire, ip_t from, ip_t to, uint8_t protocol, struct ip_path *out)
{
	const struct net_ns *ns = wire->interface->ns;
	struct route_result route;
	if (route_find(ns, to, wire->interface->index, &route) || route.interface != wire->interface)
		return -ENETUNREACH;
	*out = (struct ip_path){ wire,	   ip_is_any(from) ? route.source : from,
				 to,	   route.next_hop,
				 protocol, ns->settings.default_ttl };
	return 0;
}

static size_t room_within(const struct ip_path *path, size_t mtu)
{
	return MIN(mtu, UINT16_MAX) - (ip_is_v4(path->to) ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
}

size_t ip_path_room(const struct ip_path *path)
{
	return room_within(path, path_mtu(path->wire, path->to));
}

size_t ip_link_room(const struct ip_path *path)
{
	return room_within(path, path->wire->interface->mtu);
}

/* An unfragmented packet has DF set, so it needs no identifier (RFC 6864). */
static void prepend_v4(const struct ip_path *path, struct frame *frame, const struct ip_fragment *fragment)
{
	struct iphdr header = {
		.version = IPVERSION,
		.ihl = sizeof header / sizeof(uint32_t),
		.tos = path->tos,
		.tot_len = htobe16(sizeof header + frame->size),
		.id = fragment ? fragment->id : 0,
		.frag_off = htobe16(
			!fragment ? IP_DF : fragment->offset / FRAGMENT_UNIT | (fragment->more ? IP_MF : 0)),
		.ttl = path->ttl,
		.protocol = path->protocol,
		.saddr = ip_to_v4(path->from),
		.daddr = ip_to_v4(path->to),
	};
	header.check = ~checksum_add(0, reader_over(&header, sizeof header));
	frame_prepend(frame, &header, sizeof header);
}

static void prepend_v6(const struct ip_path *path, struct frame *frame, const struct ip_fragment *fragment)
{
	if (fragment) {
		struct ip6_frag extension = {
			.ip6f_nxt = path->protocol,
			.ip6f_offlg = htobe16(fragment->offset) | (fragment->more ? IP6F_MORE_FRAG : 0),
			.ip6f_ident = fragment->id,
		};
		frame_prepend(frame, &extension, sizeof extension);
	}
	struct ip6_hdr header = {
		.ip6_flow = htobe32(6U << 28 | path->tos << 20),
		.ip6_plen = htobe16(frame->size),
		.ip6_nxt = fragment ? IPPROTO_FRAGMENT : path->protocol,
		.ip6_hlim = path->ttl,
		.ip6_src = path->from,
		.ip6_dst = path->to,
	};
	frame_prepend(frame, &header, sizeof header);
}

void ip_prepend_header(const struct ip_path *path, struct frame *frame, const struct ip_fragment *fragment)
{
	if (path->wire) /* a socket filter has headers made that go nowhere */
		net_count_packet(path->wire->interface->ns, OUTBOUND, path->to, path->protocol, frame->size);
	if (ip_is_v4(path->to))
		prepend_v4(path, frame, fragment);
	else
		prepend_v6(path, frame, fragment);
}

static size_t checksum_offset(uint8_t protocol)
{
	return protocol == IPPROTO_TCP	 ? offsetof(struct tcphdr, check)
	       : protocol == IPPROTO_UDP ? offsetof(struct udphdr, check)
					 : offsetof(struct icmphdr, checksum);
}

void ip_queue(const struct ip_path *path, struct frame *frame)
{
	uint16_t start = checksum_pseudo(path->from, path->to, path->protocol, frame->size);
	frame->offload.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
	frame->offload.hdr_len = frame->head_size;
	frame->offload.csum_offset = checksum_offset(path->protocol);
	memcpy(frame_head(frame) + frame->offload.csum_offset, &start, sizeof start);
	ip_prepend_header(path, frame, NULL);
	neighbour_queue(path->wire, frame, path->next_hop);
}

static void queue_piece(const struct ip_path *path, struct reader piece, const struct ip_fragment *fragment)
{
	struct frame frame = { 0 };
	frame_borrow(&frame, piece.next, piece.left);
	ip_prepend_header(path, &frame, fragment);
	neighbour_queue(path->wire, &frame, path->next_hop);
}

/* An identifier that could be guessed would let an attacker forge a fragment (RFC 7739). */
static void queue_fragments(const struct ip_path *path, struct reader message, size_t room)
{
	struct wire *wire = path->wire;
	wire->fragment_ids_made++;
	struct ip_fragment fragment = { siphash(wire->secret,
						reader_over(&wire->fragment_ids_made, sizeof(uint64_t))) };
	size_t step = align_down(room - (ip_is_v4(path->to) ? 0 : sizeof(struct ip6_frag)), FRAGMENT_UNIT);
	for (struct reader piece; message.left; fragment.offset += step) {
		reader_slice(&message, MIN(step, message.left), &piece);
		fragment.more = message.left;
		queue_piece(path, piece, &fragment);
	}
}

int ip_send(const struct ip_path *path, const void *header, size_t header_size, struct reader payload)
{
	struct frame frame = { 0 };
	frame_borrow(&frame, payload.next, payload.left);
	frame_prepend(&frame, header, header_size);
	size_t room = ip_path_room(path);
	if (path->protocol != IPPROTO_UDP)
		net_count_icmp(path->wire->interface->ns, OUTBOUND, path->to, *(const uint8_t *)header);
	if (path->protocol == IPPROTO_UDP && frame.size <= room) {
		ip_queue(path, &frame);
		wire_flush(path->wire);
		return 0;
	}

	AUTO_FREE uint8_t *bytes = kalloc_raw(frame.size);
	if (!bytes)
		return -ENOBUFS;
	frame_flatten(&frame, bytes);
	struct reader message = reader_over(bytes, frame.size);
	uint16_t checksum =
		~checksum_add(checksum_pseudo(path->from, path->to, path->protocol, frame.size), message);
	checksum = checksum ?: UINT16_MAX; /* to UDP, zero means none */
	memcpy(bytes + checksum_offset(path->protocol), &checksum, sizeof checksum);
	if (frame.size <= room)
		queue_piece(path, message, NULL);
	else
		queue_fragments(path, message, room);
	wire_flush(path->wire);
	return 0;
}
