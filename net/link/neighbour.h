/* The neighbour cache, which gives IP output the hardware addresses that ARP and NDP find. */
#pragma once

#include <net/ethernet.h>

#include "common/address.h"
#include "common/list.h"
#include "common/tree.h"
#include "net/interface.h"
#include "net/link/frame.h"

struct wire;

enum { NEIGHBOURS_MAX = 1024, NEIGHBOUR_WAITING_BYTES_MAX = 1 << 20 };

struct neighbours {
	struct tree by_address;
	struct list unresolved, resolved; /* in the order in which they make room for others */
	size_t count, waiting_bytes;
};

/* Queues an IP packet for the next hop, or keeps a copy until that answers. If it never does, the
 * packet's sender is told. */
void neighbour_queue(struct wire *wire, struct frame *packet, ip_t next_hop);

enum neighbour_flags {
	NEIGHBOUR_ASKS_US = 1,	 /* so it is worth an entry */
	NEIGHBOUR_ANSWERS = 2,	 /* so it is known to hear us */
	NEIGHBOUR_OVERRIDES = 4, /* its word replaces an earlier one */
};

/* `hardware_address` is NULL if the message gave none. */
void neighbour_learn(struct wire *wire, ip_t address, const struct ether_addr *hardware_address,
		     unsigned flags);

/* Adds an entry that never changes. Returns 0 or -ENOMEM. */
int neighbour_pin(struct wire *wire, ip_t address, struct ether_addr hardware_address);

/* As link_ops.visit_neighbours. */
void neighbours_visit(const struct interface *interface, neighbour_visitor *visit, void *context);
