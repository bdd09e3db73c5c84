/* ARP (RFC 826), as the neighbour cache and Ethernet input call it. */
#pragma once

#include "net/link/wire.h"

int arp_receive(struct wire *wire, struct reader message);

/* Asks at the hardware address that the target is known by or, if that is NULL, asks all. */
void arp_solicit(struct wire *wire, ip_t source, ip_t target, const struct ether_addr *known);
