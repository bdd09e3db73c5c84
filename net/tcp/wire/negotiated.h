/* The endpoints and negotiated options of a TCP connection. They are enough to write a segment, so control
 * blocks and minisocks both hold them.
 *
 * Sequence numbers exist only on the wire. Here each stream has 64-bit positions, which do not wrap: its
 * SYN is at -1, and its first byte at 0, as in a socket's buffers. */
#pragma once

#include "net/tcp/wire/segment.h"
#include "net/tcp/wire/wire.h"

enum { SYN_POSITION = -1, OWN_WINDOW_SCALE = 7 };

struct tcp_negotiated {
	struct ip_path path;
	uint16_t local_port, remote_port;
	uint32_t own_base, peer_base; /* the sequence numbers of position 0 */
	uint16_t own_mss, peer_mss;
	uint16_t first_window; /* as our SYN gives it */
	bool scaling, sack, stamps;
	uint8_t peer_scale;
	uint32_t stamp_offset, peer_stamp; /* the latter is RFC 7323's TS.Recent */
};

/* A number for a pair of endpoints, which no attacker can compute. */
uint64_t endpoints_hash(const struct wire *wire, struct endpoint local, struct endpoint remote);

/* What this end offers for a new connection of `tcp`, which may be its listener. Returns 0 or
 * -ENETUNREACH. */
int negotiated_offer(struct tcp_negotiated *negotiated, struct wire *wire, const struct tcp_socket *tcp,
		     struct endpoint local, struct endpoint remote);

/* Narrows them to what the peer's SYN offers. */
void negotiated_agree(struct tcp_negotiated *negotiated, const struct segment *syn);

uint32_t
negotiated_timestamp(const struct tcp_negotiated *negotiated); /* this end's clock, in milliseconds */

/* How long ago this end gave the timestamp that a segment echoes: FOREVER if there is none. */
uint64_t negotiated_echo_age_ns(const struct tcp_negotiated *negotiated, const struct segment *segment);

/* A segment with no window, at a position of our stream, that acknowledges one of the peer's. */
struct segment negotiated_segment(const struct tcp_negotiated *negotiated, uint8_t flags, int64_t at,
				  int64_t acknowledged);

/* Each queues one that has no payload. */
void negotiated_queue(const struct tcp_negotiated *negotiated, struct segment segment);
void negotiated_queue_syn(const struct tcp_negotiated *negotiated, bool with_ack);

/* Answers a segment that belongs to no connection with a reset, unless it is one. */
void tcp_wire_refuse(const struct ip_packet *packet, const struct segment *segment);

/* The position that a sequence number stands for, given one that is close to it. */
static inline int64_t position_near(int64_t near, uint32_t base, uint32_t seq)
{
	return near + (int32_t)(seq - base - (uint32_t)near);
}
