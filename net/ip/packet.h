/* Parsing, receiving and sending IPv4 and IPv6 packets, for the protocols of the wire stack. This host
 * forwards none. */
#pragma once

#include "net/link/wire.h"

enum { IPV6_MTU_MIN = 1280, FRAGMENT_UNIT = 8 };

struct ip_fragment {
	uint32_t id;
	size_t offset;
	bool more;
};

/* One that has come in. */
struct ip_packet {
	struct wire *wire;
	ip_t from, to;
	uint8_t protocol, ttl, tos;
	struct ip_fragment fragment;
	bool to_many;
	bool checksum_trusted; /* the device has checked it, or it never left this machine */
	uint16_t segment_size; /* not 0 if the device has joined several packets of this payload size */
	struct reader whole;   /* with its headers; empty if it was reassembled */
	struct reader payload;
};

/* Each fills in what the headers say, and returns 0 or a negative errno. A packet that an ICMP error
 * quotes may be cut short. */
int ip_parse(int family, struct reader bytes, bool quoted, struct ip_packet *packet);
int ip_skip_extensions(struct ip_packet *packet); /* those at the start of an IPv6 payload */

/* Parses a packet, and hands it to its protocol. */
int ip_receive(struct ip_packet *packet, int family, struct reader bytes);
bool ip_checksum_good(const struct ip_packet *packet);

/* What it takes to send one. */
struct ip_path {
	struct wire *wire;
	ip_t from, to, next_hop;
	uint8_t protocol, ttl, tos;
};

/* Returns 0 or -ENETUNREACH. */
int ip_path_find(struct wire *wire, ip_t from, ip_t to, uint8_t protocol, struct ip_path *out);

/* How much one packet to there can carry, and one that the link alone limits. */
size_t ip_path_room(const struct ip_path *path);
size_t ip_link_room(const struct ip_path *path);

/* `fragment` is NULL for a whole packet. */
void ip_prepend_header(const struct ip_path *path, struct frame *frame, const struct ip_fragment *fragment);

/* Queues a TCP or UDP message that fits the path, or that the device is to cut into segments that do. Its
 * header is all of the frame's head, and the device fills in its checksum. */
void ip_queue(const struct ip_path *path, struct frame *frame);

/* Sends a UDP or ICMP message, in fragments if need be, and fills in its checksum, which must be zero.
 * Returns 0 or a negative errno. */
int ip_send(const struct ip_path *path, const void *header, size_t header_size, struct reader payload);
