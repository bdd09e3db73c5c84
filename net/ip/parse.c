/* Parses and checks the IPv4 and IPv6 headers of received packets, for IP input and ICMP. */
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "net/ip/checksum.h"
#include "net/ip/packet.h"

enum { IPV4_HEADER_UNIT = 4, EXTENSION_UNIT = 8, EXTENSIONS_MAX = 8 };

static bool take_payload(struct reader bytes, size_t size, bool quoted, struct ip_packet *packet)
{
	return reader_slice(&bytes, quoted ? MIN(size, bytes.left) : size, &packet->payload);
}

/* Options are passed over, but for source routes, which Linux refuses too. */
static int check_v4_options(struct reader options)
{
	for (uint8_t kind, size; reader_copy(&options, &kind, sizeof kind) && kind != IPOPT_EOL;) {
		if (kind == IPOPT_NOP)
			continue;
		if (!reader_copy(&options, &size, sizeof size) || size < 2 ||
		    !reader_skip(&options, size - 2))
			return -EBADMSG;
		if (kind == IPOPT_LSRR || kind == IPOPT_SSRR)
			return -EOPNOTSUPP;
	}
	return 0;
}

static int parse_v4(struct reader bytes, bool quoted, struct ip_packet *packet)
{
	struct iphdr header;
	struct reader options;
	if (!reader_copy(&bytes, &header, sizeof header))
		return -EBADMSG;
	size_t header_size = header.ihl * IPV4_HEADER_UNIT, size = be16toh(header.tot_len);
	if (header.version != IPVERSION || header_size < sizeof header || size < header_size ||
	    !reader_slice(&bytes, header_size - sizeof header, &options) ||
	    !take_payload(bytes, size - header_size, quoted, packet))
		return -EBADMSG;
	if (!quoted &&
	    checksum_add(checksum_add(0, reader_over(&header, sizeof header)), options) != CHECKSUM_GOOD)
		return -EBADMSG;
	uint16_t place = be16toh(header.frag_off);
	packet->from = ip_from_v4(header.saddr);
	packet->to = ip_from_v4(header.daddr);
	packet->protocol = header.protocol;
	packet->ttl = header.ttl;
	packet->tos = header.tos;
	packet->fragment =
		(struct ip_fragment){ header.id, (place & IP_OFFMASK) * FRAGMENT_UNIT, place & IP_MF };
	return check_v4_options(options);
}

/* None is known here, and each says whether it may be passed over. */
static int check_v6_options(struct reader options)
{
	for (uint8_t kind, size; reader_copy(&options, &kind, sizeof kind);) {
		if (kind == IP6OPT_PAD1)
			continue;
		if (!reader_copy(&options, &size, sizeof size) || !reader_skip(&options, size))
			return -EBADMSG;
		if (IP6OPT_TYPE(kind) != IP6OPT_TYPE_SKIP)
			return -EOPNOTSUPP;
	}
	return 0;
}

static bool is_extension(uint8_t protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_ROUTING;
}

int ip_skip_extensions(struct ip_packet *packet)
{
	for (int count = 0; is_extension(packet->protocol); count++) {
		struct ip6_ext header;
		struct reader body;
		if (count == EXTENSIONS_MAX || (count && packet->protocol == IPPROTO_HOPOPTS) ||
		    !reader_copy(&packet->payload, &header, sizeof header) ||
		    !reader_slice(&packet->payload, (header.ip6e_len + 1) * EXTENSION_UNIT - sizeof header,
				  &body))
			return -EBADMSG;
		struct {
			uint8_t type, segments_left;
		} routing;
		int err = packet->protocol != IPPROTO_ROUTING ? check_v6_options(body)
			  : reader_copy(&body, &routing, sizeof routing) && !routing.segments_left
				  ? 0
				  : -EOPNOTSUPP;
		if (err)
			return err;
		packet->protocol = header.ip6e_nxt;
	}
	return 0;
}

static int parse_v6(struct reader bytes, bool quoted, struct ip_packet *packet)
{
	struct ip6_hdr header;
	/* A mapped address would pass for an IPv4 one in all that follows. */
	if (!reader_copy(&bytes, &header, sizeof header) || header.ip6_vfc >> 4 != 6 ||
	    ip_is_v4(header.ip6_src) || ip_is_v4(header.ip6_dst) ||
	    !take_payload(bytes, be16toh(header.ip6_plen), quoted, packet))
		return -EBADMSG;
	packet->from = header.ip6_src;
	packet->to = header.ip6_dst;
	packet->protocol = header.ip6_nxt;
	packet->ttl = header.ip6_hlim;
	packet->tos = be32toh(header.ip6_flow) >> 20;
	int err = ip_skip_extensions(packet);
	if (err || packet->protocol != IPPROTO_FRAGMENT)
		return err;

	struct ip6_frag fragment;
	if (!reader_copy(&packet->payload, &fragment, sizeof fragment))
		return -EBADMSG;
	packet->protocol = fragment.ip6f_nxt;
	packet->fragment =
		(struct ip_fragment){ fragment.ip6f_ident, be16toh(fragment.ip6f_offlg & IP6F_OFF_MASK),
				      fragment.ip6f_offlg & IP6F_MORE_FRAG };
	return 0;
}

int ip_parse(int family, struct reader bytes, bool quoted, struct ip_packet *packet)
{
	packet->whole = bytes;
	return family == AF_INET ? parse_v4(bytes, quoted, packet) : parse_v6(bytes, quoted, packet);
}
