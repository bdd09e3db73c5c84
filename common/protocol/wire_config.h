/* What the launcher has found in a host's network namespace, for the guest to have in its place. */
#pragma once

#include <net/ethernet.h>
#include <net/if.h>

#include "common/address.h"

struct wire_route {
	struct ip_prefix destination;
	ip_t gateway; /* an "any" address if the destination is on the link */
	uint32_t metric;
};

/* One that was set by hand, and so may not answer when it is asked for. */
struct wire_neighbour {
	ip_t address;
	struct ether_addr hardware_address;
};

struct wire_config {
	char name[IFNAMSIZ];
	struct ether_addr hardware_address;
	bool host_hears_dns; /* the host's stack has connections to name servers on it too */
	int mtu;
	struct ip_prefix *addresses;
	struct wire_route *routes;
	struct wire_neighbour *neighbours;
	size_t address_count, route_count, neighbour_count;
};
