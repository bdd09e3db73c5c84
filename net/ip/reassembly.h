/* Reassembly of fragmented IPv4 and IPv6 packets, for IP input. */
#pragma once

#include "common/list.h"

struct ip_packet;

enum { REASSEMBLIES_MAX = 64 }; /* of 65 KiB each; the oldest makes room */

struct reassembly {
	struct list partials;
	size_t count;
};

/* Takes a fragment. If that completes a packet, it becomes that packet, and *storage is a block that
 * holds the payload, for the caller to free. */
int reassembly_add(struct ip_packet *packet, void **storage);
