/* Caches the path MTUs that ICMP errors report, for IP output and TCP. */
#include "net/ip/path_mtu.h"

#include "net/ip/packet.h"

#define REMEMBERED_NS (600 * NS_PER_SEC)
enum { IPV4_PATH_MTU_MIN = 552 }; /* Linux's: a forged message cannot make packets tiny */

static struct path_mtu *slot_for(struct wire *wire, ip_t destination)
{
	return &wire->path_mtus.slots[ip_hash(destination) % PATH_MTU_SLOTS];
}

size_t path_mtu(struct wire *wire, ip_t destination)
{
	const struct path_mtu *slot = slot_for(wire, destination);
	size_t mtu = wire->interface->mtu;
	bool known = ip_equal(slot->destination, destination) && wire_now(wire) < slot->expiry;
	return known ? MIN(mtu, slot->mtu) : mtu;
}

void path_mtu_lower(struct wire *wire, ip_t destination, size_t mtu)
{
	mtu = MAX(mtu, (size_t)(ip_is_v4(destination) ? IPV4_PATH_MTU_MIN : IPV6_MTU_MIN));
	if (mtu < path_mtu(wire, destination))
		*slot_for(wire, destination) =
			(struct path_mtu){ destination, mtu, wire_now(wire) + REMEMBERED_NS };
}
