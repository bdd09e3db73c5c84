/* IPv6 neighbour discovery (RFC 4861). Addresses and routers are configured, and never discovered. */
#pragma once

#include "net/ip/packet.h"

/* Takes a solicitation or an advertisement, whose checksum is good. */
int ndp_receive(const struct ip_packet *packet);

/* Asks at the hardware address that the target is known by or, if that is NULL, asks its group. */
void ndp_solicit(struct wire *wire, ip_t source, ip_t target, const struct ether_addr *known);
