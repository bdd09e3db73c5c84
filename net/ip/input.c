/* IP input: accepts the packets that are addressed to this host, and passes each to its protocol. */
#include "common/heap.h"
#include "net/ip/checksum.h"
#include "net/ip/icmp.h"
#include "net/tcp/wire/wire.h"
#include "net/udp/wire.h"

bool ip_checksum_good(const struct ip_packet *packet)
{
	return packet->checksum_trusted ||
	       checksum_add(checksum_pseudo(packet->from, packet->to, packet->protocol, packet->payload.left),
			    packet->payload) == CHECKSUM_GOOD;
}

static int deliver(struct ip_packet *packet)
{
	int err = ip_is_v4(packet->to) ? 0 : ip_skip_extensions(packet);
	if (err)
		return err;
	net_count_packet(packet->wire->interface->ns, INBOUND, packet->from, packet->protocol,
			 packet->payload.left);
	if (packet->protocol == IPPROTO_TCP)
		return tcp_wire_receive(packet);
	if (packet->protocol == IPPROTO_UDP)
		return udp_wire_receive(packet);
	if (packet->protocol == icmp_protocol(packet->to))
		return icmp_receive(packet);
	if (ip_is_v4(packet->to))
		icmp_refuse(packet, ENOPROTOOPT);
	return -EPROTONOSUPPORT;
}

int ip_receive(struct ip_packet *packet, int family, struct reader bytes)
{
	struct wire *wire = packet->wire;
	int err = ip_parse(family, bytes, false, packet);
	if (err)
		return err;
	bool to_group = ip_is_multicast(packet->to) || ip_is_broadcast(wire->interface->ns, packet->to);
	if (!(to_group || wire_has_address(wire, packet->to)) || !wire_peer_plausible(wire, packet->from) ||
	    (ip_is_any(packet->from) && !to_group))
		return -EADDRNOTAVAIL;
	packet->to_many |= to_group;
	if (!packet->fragment.offset && !packet->fragment.more)
		return deliver(packet);

	AUTO_FREE void *storage = NULL;
	err = reassembly_add(packet, &storage);
	return storage ? deliver(packet) : err;
}
