/* Network interfaces. The interface that a route leads to decides how traffic is carried. */
#pragma once

#include <net/ethernet.h>
#include <net/if.h>

#include "common/address.h"
#include "common/buffer.h"
#include "net/namespace.h"

enum { INTERFACE_ADDRESSES_MAX = 256, INTERFACE_QUEUE_LENGTH = 1000 };

struct interface_address {
	struct list link;
	struct ip_prefix prefix; /* the address itself, and the length of its subnet's prefix */
	bool is_given;		 /* see interface_note_setup */
};

struct interface_counters {
	uint64_t bytes, packets, errors, drops;
};

struct interface {
	struct list link;
	struct net_ns *ns;
	const struct link_ops *ops;
	void *data; /* the link's own */
	int index;
	char name[IFNAMSIZ];
	uint32_t flags; /* IFF_ */
	int mtu;
	int queue_length; /* only shown, as nothing waits to be sent */
	int ipv6_disabled;
	uint16_t hardware_type; /* ARPHRD_ */
	uint8_t hardware_address[ETH_ALEN];
	struct list addresses;
	struct interface_counters received, sent;
	int given_mtu;	     /* see interface_note_setup */
	bool has_lost_setup; /* the guest has removed an address or a route that it was given */
};

/* A UDP datagram, or an ICMP echo message. The payload of the latter starts with its ICMP header, and the
 * port of its sender or, in a reply, of its receiver is the echo identifier. Checksums are the link's. */
struct ip_datagram {
	int protocol; /* IPPROTO_UDP, IPPROTO_ICMP or IPPROTO_ICMPV6 */
	struct endpoint from, to;
	struct interface *interface; /* that it leaves by, or came in on */
	uint8_t ttl, tos;
	struct reader payload;
	uint16_t segment_size; /* for UDP_GRO: not 0 if the payload is that of several, each of this size */
};

typedef void neighbour_visitor(const struct interface *interface, ip_t address,
			       const uint8_t *hardware_address, void *context);

/* Each keeps the kernel lock. */
struct link_ops {
	const struct tcp_transport *tcp;
	/* Returns 0 or an errno for the sender. As on any network, 0 does not mean that it arrived. */
	int (*send_datagram)(const struct ip_datagram *datagram, ip_t next_hop);
	int (*start)(struct interface *interface);    /* optional: it is being brought up */
	void (*release)(struct interface *interface); /* optional: its namespace is going */

	/* Optional: calls `visit` for each neighbour whose hardware address is known. */
	void (*visit_neighbours)(const struct interface *interface, neighbour_visitor *visit, void *context);
};

/* Adds an interface, which is down and has no address. NULL means ENOMEM. */
struct interface *interface_new(struct net_ns *ns, const struct link_ops *ops, const char *name);
void interface_free(struct interface *interface); /* only with its namespace */

struct interface *interface_by_index(const struct net_ns *ns, int index);
struct interface *interface_by_name(const struct net_ns *ns, const char *name);

/* Notes that its MTU and its addresses are the sandbox's doing. A snapshot holds only what the guest changes
 * afterwards, since a restore sets up interfaces of its own. */
void interface_note_setup(struct interface *interface);

int interface_set_up(struct interface *interface, bool up);
/* Changes those of the IFF_ flags in `mask` that a guest may. */
int interface_change_flags(struct interface *interface, uint32_t flags, uint32_t mask);
int interface_set_queue_length(struct interface *interface, int length);
int interface_set_mtu(struct interface *interface, int mtu);
int interface_set_ipv6_disabled(struct interface *interface, bool disabled); /* which drops its addresses */
int interface_add_address(struct interface *interface, struct ip_prefix prefix); /* -EEXIST if it has it */
int interface_remove_address(struct interface *interface, ip_t address);

/* Its first address of that family, or NULL. */
const struct ip_prefix *interface_address(const struct interface *interface, int family);

/* The interface that has this address, or NULL. The loopback one has the whole of its IPv4 subnets. */
struct interface *interface_owning(const struct net_ns *ns, ip_t address);

/* Whether it is 255.255.255.255, or the last address of an IPv4 subnet that an interface is on. */
bool ip_is_broadcast(const struct net_ns *ns, ip_t address);

static inline void interface_count(struct interface_counters *counters, size_t bytes)
{
	counters->bytes += bytes;
	counters->packets++;
}
