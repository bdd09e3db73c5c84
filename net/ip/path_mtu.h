/* What routers have said of the largest packet that reaches a destination (RFC 1191, RFC 8201). */
#pragma once

#include "common/address.h"

struct wire;

enum { PATH_MTU_SLOTS = 256 };

/* A destination has one slot, which it may lose to another. */
struct path_mtus {
	struct path_mtu {
		ip_t destination;
		uint32_t mtu;
		uint64_t expiry;
	} slots[PATH_MTU_SLOTS];
};

size_t path_mtu(struct wire *wire, ip_t destination);
void path_mtu_lower(struct wire *wire, ip_t destination, size_t mtu);
