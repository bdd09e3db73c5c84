/* How the Ethernet and IP layers send and deliver UDP datagrams and ICMP echo messages. */
#pragma once

#include "net/ip/packet.h"
#include "net/udp/udp.h"

int udp_wire_send(const struct ip_datagram *datagram, ip_t next_hop);
int udp_wire_receive(const struct ip_packet *packet);

/* As udp_deliver, for a part of the packet. */
bool udp_wire_deliver(const struct ip_packet *packet, uint16_t from_port, uint16_t to_port,
		      struct reader payload);

/* Takes an ICMP error about a packet that this host sent. */
int udp_wire_report(const struct ip_packet *sent, const struct icmp_error *error);
