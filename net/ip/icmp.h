/* ICMP and ICMPv6 on an Ethernet interface, as IP input and the other protocols call them. */
#pragma once

#include "net/ip/packet.h"

static inline uint8_t icmp_protocol(ip_t address)
{
	return ip_is_v4(address) ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

int icmp_receive(const struct ip_packet *packet);

/* Tells a packet's sender that there is no such port (ECONNREFUSED) or protocol (ENOPROTOOPT). */
void icmp_refuse(const struct ip_packet *packet, int error);

/* Tells the socket that sent a packet that its next hop does not answer. */
void icmp_report_no_neighbour(struct wire *wire, int family, struct reader sent);
