/* The neighbour cache, after RFC 4861 section 7.3, for both families. */
#include "net/link/neighbour.h"

#include "common/heap.h"
#include "net/ip/icmp.h"
#include "net/ip/route.h"
#include "net/link/arp.h"
#include "net/link/ndp.h"

#define REACHABLE_NS (30 * NS_PER_SEC)
#define SOLICIT_INTERVAL_NS NS_PER_SEC
enum { SOLICITS_MAX = 3, WAITING_BYTES_EACH_MAX = NEIGHBOUR_WAITING_BYTES_MAX / 4 };

struct neighbour {
	struct wire *wire;
	struct tree_node node;
	struct list link; /* on no list if it is pinned */
	ip_t address;
	struct ether_addr hardware_address;
	bool resolved;
	uint64_t trusted_until; /* then its next use has it asked again */
	struct timer timer;	/* runs while it is being asked */
	int solicits;
	struct list waiting;
	size_t waiting_bytes;
};

struct waiting_packet {
	struct list link;
	struct virtio_net_hdr offload;
	size_t size;
	uint8_t bytes[];
};

static uint16_t ether_type_for(ip_t address)
{
	return ip_is_v4(address) ? ETHERTYPE_IP : ETHERTYPE_IPV6;
}

/* Where a packet for a multicast or a broadcast address goes. */
static struct ether_addr ether_for_group(ip_t group)
{
	const uint8_t *low = group.s6_addr + 12;
	if (!ip_is_multicast(group))
		return ETHER_BROADCAST;
	return ip_is_v4(group) ? (struct ether_addr){ { 0x01, 0x00, 0x5e, low[1] & 0x7f, low[2], low[3] } }
			       : (struct ether_addr){ { 0x33, 0x33, low[0], low[1], low[2], low[3] } };
}

static struct neighbour *find(const struct wire *wire, ip_t address)
{
	uint64_t key = ip_hash(address);
	tree_for_each_at(neighbour, &wire->neighbours.by_address, key, struct neighbour, node)
		if (ip_equal(neighbour->address, address))
			return neighbour;
	return NULL;
}

/* The caller frees it. */
static struct waiting_packet *take_waiting(struct neighbour *neighbour)
{
	struct waiting_packet *packet = list_first(&neighbour->waiting, struct waiting_packet, link);
	if (packet) {
		list_remove(&packet->link);
		neighbour->waiting_bytes -= sizeof *packet + packet->size;
		neighbour->wire->neighbours.waiting_bytes -= sizeof *packet + packet->size;
	}
	return packet;
}

/* It leaves the table first, because those who are told may send again. */
static void forget(struct neighbour *neighbour, bool tell_senders)
{
	struct wire *wire = neighbour->wire;
	tree_remove(&wire->neighbours.by_address, &neighbour->node);
	list_remove(&neighbour->link);
	wire->neighbours.count--;
	timer_stop(&neighbour->timer);
	for (struct waiting_packet *packet; (packet = take_waiting(neighbour)); kfree(packet)) {
		wire->interface->sent.drops++;
		if (tell_senders)
			icmp_report_no_neighbour(wire, ip_family(neighbour->address),
						 reader_over(packet->bytes, packet->size));
	}
	kfree(neighbour);
}

static void solicit(struct neighbour *neighbour)
{
	struct wire *wire = neighbour->wire;
	const struct ether_addr *known = neighbour->resolved ? &neighbour->hardware_address : NULL;
	struct route_result route;
	neighbour->solicits++;
	timer_start(&neighbour->timer, wire_now(wire) + SOLICIT_INTERVAL_NS);
	if (route_find(wire->interface->ns, neighbour->address, wire->interface->index, &route)) {
		const struct ip_prefix *own =
			interface_address(wire->interface, ip_family(neighbour->address));
		if (!own)
			return;
		route.source = own->address;
	}
	if (ip_is_v4(neighbour->address))
		arp_solicit(wire, route.source, neighbour->address, known);
	else
		ndp_solicit(wire, route.source, neighbour->address, known);
}

static void on_silence(struct timer *timer)
{
	struct neighbour *neighbour = container_of(timer, struct neighbour, timer);
	struct wire *wire = neighbour->wire;
	if (neighbour->solicits < SOLICITS_MAX)
		solicit(neighbour);
	else
		forget(neighbour, true);
	wire_finish_batch(wire);
}

static struct neighbour *add(struct wire *wire, ip_t address)
{
	struct neighbours *table = &wire->neighbours;
	struct neighbour *spare = list_first(&table->unresolved, struct neighbour, link)
					  ?: list_first(&table->resolved, struct neighbour, link);
	if (table->count >= NEIGHBOURS_MAX && spare)
		forget(spare, false);
	struct neighbour *neighbour = kalloc(sizeof *neighbour);
	if (!neighbour)
		return NULL;
	*neighbour = (struct neighbour){ .wire = wire, .address = address, .timer.fire = on_silence };
	tree_insert(&table->by_address, &neighbour->node, ip_hash(address));
	list_append(&table->unresolved, &neighbour->link);
	table->count++;
	return neighbour;
}

static bool keep_waiting(struct neighbour *neighbour, struct frame *frame)
{
	struct neighbours *table = &neighbour->wire->neighbours;
	size_t cost = sizeof(struct waiting_packet) + frame->size;
	bool fits = neighbour->waiting_bytes + cost <= WAITING_BYTES_EACH_MAX &&
		    table->waiting_bytes + cost <= NEIGHBOUR_WAITING_BYTES_MAX;
	struct waiting_packet *packet = fits ? kalloc_raw(cost) : NULL;
	if (!packet)
		return false;
	*packet = (struct waiting_packet){ .offload = frame->offload, .size = frame->size };
	frame_flatten(frame, packet->bytes);
	list_append(&neighbour->waiting, &packet->link);
	neighbour->waiting_bytes += cost;
	table->waiting_bytes += cost;
	return true;
}

static void mark_used(struct neighbour *neighbour)
{
	if (!list_linked(&neighbour->link))
		return;
	list_remove(&neighbour->link);
	list_append(&neighbour->wire->neighbours.resolved, &neighbour->link);
}

void neighbour_queue(struct wire *wire, struct frame *packet, ip_t next_hop)
{
	if (ip_is_multicast(next_hop) || ip_is_broadcast(wire->interface->ns, next_hop)) {
		wire_queue(wire, packet, ether_for_group(next_hop), ether_type_for(next_hop));
		return;
	}
	struct neighbour *neighbour = find(wire, next_hop) ?: add(wire, next_hop);
	if (neighbour && neighbour->resolved) {
		mark_used(neighbour);
		wire_queue(wire, packet, neighbour->hardware_address, ether_type_for(next_hop));
	} else if (!neighbour || !keep_waiting(neighbour, packet)) {
		wire->interface->sent.drops++;
	}
	if (neighbour && !timer_running(&neighbour->timer) && wire_now(wire) >= neighbour->trusted_until)
		solicit(neighbour);
}

static void send_waiting(struct neighbour *neighbour)
{
	for (struct waiting_packet *packet; (packet = take_waiting(neighbour)); kfree(packet)) {
		struct frame frame = { .offload = packet->offload };
		frame_borrow(&frame, packet->bytes, packet->size);
		wire_queue(neighbour->wire, &frame, neighbour->hardware_address,
			   ether_type_for(neighbour->address));
		wire_flush(neighbour->wire);
	}
}

void neighbour_learn(struct wire *wire, ip_t address, const struct ether_addr *hardware_address,
		     unsigned flags)
{
	struct neighbour *neighbour = find(wire, address);
	if (!neighbour && hardware_address && flags & NEIGHBOUR_ASKS_US)
		neighbour = add(wire, address);
	if (!neighbour || neighbour->trusted_until == FOREVER || !(hardware_address || neighbour->resolved))
		return;
	if (hardware_address && memcmp(hardware_address, &neighbour->hardware_address, ETH_ALEN) != 0) {
		if (neighbour->resolved && !(flags & NEIGHBOUR_OVERRIDES))
			return;
		neighbour->hardware_address = *hardware_address;
		neighbour->trusted_until = wire_now(wire) + SOLICIT_INTERVAL_NS;
	}
	if (flags & NEIGHBOUR_ANSWERS) {
		neighbour->trusted_until = wire_now(wire) + REACHABLE_NS;
		neighbour->solicits = 0;
		timer_stop(&neighbour->timer);
	}
	neighbour->resolved = true;
	mark_used(neighbour);
	send_waiting(neighbour);
}

int neighbour_pin(struct wire *wire, ip_t address, struct ether_addr hardware_address)
{
	struct neighbour *neighbour = find(wire, address) ?: add(wire, address);
	if (!neighbour)
		return -ENOMEM;
	timer_stop(&neighbour->timer);
	list_remove(&neighbour->link);
	neighbour->hardware_address = hardware_address;
	neighbour->resolved = true;
	neighbour->trusted_until = FOREVER;
	return 0;
}

void neighbours_visit(const struct interface *interface, neighbour_visitor *visit, void *context)
{
	const struct wire *wire = interface->data;
	tree_for_each(neighbour, &wire->neighbours.by_address, struct neighbour, node)
		if (neighbour->resolved)
			visit(interface, neighbour->address, neighbour->hardware_address.ether_addr_octet,
			      context);
}
