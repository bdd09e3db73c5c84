/* Sends and answers neighbour solicitations, to fill the neighbour cache for IPv6. */
#include "net/link/ndp.h"

#include <netinet/icmp6.h>

#include "net/ip/checksum.h"

enum { ON_LINK_HOP_LIMIT = 255, OPTION_UNIT = 8, SOLICITED_GROUP_KEPT_BYTES = 3 };

static const ip_t all_nodes = { { { 0xff, 0x02, [15] = 1 } } };

/* A solicitation has the layout of an advertisement, with no flags. */
struct ndp_message {
	struct nd_neighbor_advert header;
	struct nd_opt_hdr option;
	struct ether_addr hardware_address;
};

static ip_t solicited_group(ip_t target)
{
	ip_t group = { { { 0xff, 0x02, [11] = 1, 0xff } } };
	size_t from = sizeof group - SOLICITED_GROUP_KEPT_BYTES;
	memcpy(group.s6_addr + from, target.s6_addr + from, SOLICITED_GROUP_KEPT_BYTES);
	return group;
}

static uint8_t address_option_for(uint8_t type)
{
	return type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
}

/* Without `known`, it goes wherever the neighbour cache says. */
static void queue_message(struct wire *wire, ip_t from, ip_t to, struct nd_neighbor_advert header,
			  const struct ether_addr *known)
{
	struct ip_path path = { wire, from, to, to, IPPROTO_ICMPV6, ON_LINK_HOP_LIMIT };
	struct ndp_message message = { header,
				       { address_option_for(header.nd_na_type), 1 },
				       wire_hardware_address(wire) };
	message.header.nd_na_cksum = ~checksum_add(checksum_pseudo(from, to, IPPROTO_ICMPV6, sizeof message),
						   reader_over(&message, sizeof message));
	struct frame frame = { 0 };
	frame_prepend(&frame, &message, sizeof message);
	ip_prepend_header(&path, &frame, NULL);
	if (known)
		wire_queue(wire, &frame, *known, ETHERTYPE_IPV6);
	else
		neighbour_queue(wire, &frame, to);
}

void ndp_solicit(struct wire *wire, ip_t source, ip_t target, const struct ether_addr *known)
{
	struct nd_neighbor_advert header = { { ND_NEIGHBOR_SOLICIT }, target };
	queue_message(wire, source, known ? target : solicited_group(target), header, known);
}

/* Returns how many of the options give a hardware address of the type, or -EBADMSG. */
static int read_options(struct reader options, uint8_t wanted, struct ether_addr *out)
{
	int count = 0;
	while (options.left) {
		struct nd_opt_hdr header;
		struct reader value;
		if (!reader_copy(&options, &header, sizeof header) || !header.nd_opt_len ||
		    !reader_slice(&options, header.nd_opt_len * OPTION_UNIT - sizeof header, &value))
			return -EBADMSG;
		if (header.nd_opt_type != wanted)
			continue;
		if (!reader_copy(&value, out, sizeof *out) || value.left || ether_is_group(*out))
			return -EBADMSG;
		count++;
	}
	return count;
}

/* One from the unspecified address asks whether the target is taken, so all are told. */
static void answer(const struct ip_packet *packet, ip_t target, const struct ether_addr *requester)
{
	bool anonymous = ip_is_any(packet->from);
	struct nd_neighbor_advert header = { { ND_NEIGHBOR_ADVERT }, target };
	header.nd_na_flags_reserved = ND_NA_FLAG_OVERRIDE | (anonymous ? 0 : ND_NA_FLAG_SOLICITED);
	queue_message(packet->wire, target, anonymous ? all_nodes : packet->from, header, requester);
	if (requester)
		neighbour_learn(packet->wire, packet->from, requester,
				NEIGHBOUR_ASKS_US | NEIGHBOUR_OVERRIDES);
}

int ndp_receive(const struct ip_packet *packet)
{
	struct reader message = packet->payload;
	struct nd_neighbor_advert header;
	struct ether_addr given;
	if (!reader_copy(&message, &header, sizeof header) || header.nd_na_code ||
	    packet->ttl != ON_LINK_HOP_LIMIT || !packet->whole.left)
		return -EBADMSG;
	ip_t target = header.nd_na_target;
	int count = read_options(message, address_option_for(header.nd_na_type), &given);
	if (count < 0 || ip_is_multicast(target) || ip_is_v4(target) || (count && ip_is_any(packet->from)))
		return -EBADMSG;

	if (header.nd_na_type == ND_NEIGHBOR_SOLICIT) {
		if (wire_has_address(packet->wire, target))
			answer(packet, target, count ? &given : NULL);
		return 0;
	}
	bool solicited = header.nd_na_flags_reserved & ND_NA_FLAG_SOLICITED;
	bool overrides = header.nd_na_flags_reserved & ND_NA_FLAG_OVERRIDE;
	if (solicited && ip_is_multicast(packet->to))
		return -EBADMSG;
	neighbour_learn(packet->wire, target, count ? &given : NULL,
			(solicited ? NEIGHBOUR_ANSWERS : 0) | (overrides ? NEIGHBOUR_OVERRIDES : 0));
	return 0;
}
