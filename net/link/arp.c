/* Sends and answers ARP requests, to fill the neighbour cache for IPv4. */
#include "net/link/arp.h"

#include <net/if_arp.h>

struct arp_message {
	struct arphdr header;
	struct arp_host {
		struct ether_addr hardware_address;
		in_addr_t address;
	} __attribute__((packed)) sender, target;
};

static struct arphdr header_for(uint16_t operation)
{
	return (struct arphdr){ htobe16(ARPHRD_ETHER), htobe16(ETHERTYPE_IP), ETH_ALEN, sizeof(in_addr_t),
				htobe16(operation) };
}

static void queue_message(struct wire *wire, uint16_t operation, ip_t source, struct arp_host target,
			  struct ether_addr to)
{
	struct arp_message message = { header_for(operation),
				       { wire_hardware_address(wire), ip_to_v4(source) },
				       target };
	struct frame frame = { 0 };
	frame_prepend(&frame, &message, sizeof message);
	wire_queue(wire, &frame, to, ETHERTYPE_ARP);
}

void arp_solicit(struct wire *wire, ip_t source, ip_t target, const struct ether_addr *known)
{
	queue_message(wire, ARPOP_REQUEST, source, (struct arp_host){ .address = ip_to_v4(target) },
		      known ? *known : ETHER_BROADCAST);
}

int arp_receive(struct wire *wire, struct reader message)
{
	struct arp_message m;
	if (!reader_copy(&message, &m, sizeof m))
		return -EBADMSG;
	bool request = be16toh(m.header.ar_op) == ARPOP_REQUEST;
	struct arphdr expected = header_for(request ? ARPOP_REQUEST : ARPOP_REPLY);
	if (memcmp(&m.header, &expected, sizeof expected) != 0 || ether_is_group(m.sender.hardware_address))
		return -EBADMSG;
	ip_t sender = ip_from_v4(m.sender.address), target = ip_from_v4(m.target.address);
	if (!wire_peer_plausible(wire, sender))
		return -EADDRNOTAVAIL;

	bool to_us = wire_has_address(wire, target);
	unsigned flags = !to_us ? 0 : request ? NEIGHBOUR_ASKS_US : NEIGHBOUR_ANSWERS;
	if (to_us && request)
		queue_message(wire, ARPOP_REPLY, target, m.sender, m.sender.hardware_address);
	if (!ip_is_any(sender))
		neighbour_learn(wire, sender, &m.sender.hardware_address, flags | NEIGHBOUR_OVERRIDES);
	return 0;
}
