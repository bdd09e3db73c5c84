/* Turns UDP datagrams into IP packets and back, for an Ethernet interface. */
#include "net/udp/wire.h"

#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "net/ip/icmp.h"
#include "net/ip/ports.h"

int udp_wire_send(const struct ip_datagram *datagram, ip_t next_hop)
{
	struct ip_path path = {
		datagram->interface->data, datagram->from.address, datagram->to.address, next_hop,
		datagram->protocol,	   datagram->ttl,	   datagram->tos
	};
	struct reader payload = datagram->payload;
	if (!datagram->ttl && ip_is_multicast(path.to))
		return 0; /* it is for this host alone */
	if (datagram->protocol == IPPROTO_UDP) {
		struct udphdr header = { .source = htobe16(datagram->from.port),
					 .dest = htobe16(datagram->to.port),
					 .len = htobe16(sizeof header + payload.left) };
		return ip_send(&path, &header, sizeof header, payload);
	}
	struct icmphdr echo;
	if (!reader_copy(&payload, &echo, sizeof echo))
		return -EINVAL;
	echo.checksum = 0;
	return ip_send(&path, &echo, sizeof echo, payload);
}

static struct ip_datagram datagram_in(const struct ip_packet *packet, uint16_t from_port, uint16_t to_port,
				      struct reader payload)
{
	return (struct ip_datagram){ packet->protocol,
				     { packet->from, from_port },
				     { packet->to, to_port },
				     packet->wire->interface,
				     packet->ttl,
				     packet->tos,
				     payload };
}

bool udp_wire_deliver(const struct ip_packet *packet, uint16_t from_port, uint16_t to_port,
		      struct reader payload)
{
	struct ip_datagram datagram = datagram_in(packet, from_port, to_port, payload);
	return udp_deliver(&datagram);
}

int udp_wire_receive(const struct ip_packet *packet)
{
	struct reader rest = packet->payload, part;
	struct ip_packet trimmed = *packet;
	struct udphdr header;
	if (!reader_copy(&rest, &header, sizeof header) || be16toh(header.len) < sizeof header ||
	    !reader_slice(&rest, be16toh(header.len) - sizeof header, &part))
		return -EBADMSG;
	trimmed.payload.left = be16toh(header.len);
	if (header.check ? !ip_checksum_good(&trimmed) : !ip_is_v4(packet->to))
		return -EBADMSG;

	rest = part;
	do {
		reader_slice(&rest, MIN(rest.left, packet->segment_size ?: SIZE_MAX), &part);
		if (!udp_wire_deliver(packet, be16toh(header.source), be16toh(header.dest), part)) {
			icmp_refuse(packet, ECONNREFUSED);
			break;
		}
	} while (rest.left);
	return 0;
}

int udp_wire_report(const struct ip_packet *sent, const struct icmp_error *error)
{
	const struct net_ns *ns = sent->wire->interface->ns;
	struct reader rest = sent->payload;
	union {
		struct udphdr udp;
		struct icmphdr echo;
	} header;
	bool udp = sent->protocol == IPPROTO_UDP;
	if (!udp && sent->protocol != icmp_protocol(sent->to))
		return 0;
	if (!reader_copy(&rest, &header, sizeof header))
		return -EBADMSG;
	struct ip_datagram datagram =
		udp ? datagram_in(sent, be16toh(header.udp.source), be16toh(header.udp.dest), rest)
		    : datagram_in(sent, be16toh(header.echo.un.echo.id), 0, sent->payload);
	if (error->error == EMSGSIZE &&
	    port_first(udp ? &ns->udp_ports : &ns->icmp_ports, datagram.from.port))
		path_mtu_lower(sent->wire, sent->to, error->info);
	udp_report(&datagram, error);
	return 0;
}
