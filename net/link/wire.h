/* A "wire" is an Ethernet interface on which the sentry's own IP and TCP stack runs, and this is its state.
 * Nothing in the stack drops the kernel lock, reads the host's clock or makes a host call: that is the
 * device's part, so a test can be one.
 *
 * Whatever takes a packet returns 0, -EBADMSG if it is malformed, or another negative errno if it had to
 * be dropped. The interface counts the first as errors, and the others as drops. */
#pragma once

#include "common/loop.h"
#include "common/protocol/wire_config.h"
#include "net/interface.h"
#include "net/ip/path_mtu.h"
#include "net/ip/reassembly.h"
#include "net/link/frame.h"
#include "net/link/neighbour.h"
#include "net/tcp/wire/state.h"

/* How long frames may wait for a task that is expected to poll the device. */
#define READER_POLL_NS NS_PER_MS

struct wire;

struct device_ops {
	uint64_t (*now)(struct wire *wire); /* on the clock by which timers fire */
	/* The frame's pieces must stay in place until the flush. */
	void (*queue)(struct wire *wire, const struct frame *frame);
	void (*flush)(struct wire *wire);
	/* Optional: takes the frames that are waiting, on the caller's thread. */
	void (*poll)(struct wire *wire);
};

/* Zeroed but for the first two fields, it is ready for wire_attach. */
struct wire {
	const struct device_ops *device;
	uint64_t secret[2]; /* keys what an attacker must not guess */
	struct interface *interface;
	bool host_hears_dns; /* as in its configuration */
	struct neighbours neighbours;
	struct reassembly reassembly;
	struct path_mtus path_mtus;
	uint64_t fragment_ids_made, icmp_busy_until;
	struct tcp_wire_state tcp;
	bool reader_polls; /* a task is about to read what has come, and then to poll the device for more */
	struct stream_chunk *arriving; /* holds the frame in wire_receive, if TCP may adopt it; or NULL */
};

/* Adds the interface, which keeps the namespace for good. Returns 0 or a negative errno. */
int wire_attach(struct wire *wire, struct net_ns *ns, const struct wire_config *config);

/* Replaces its routes, and adds the addresses and neighbours that are new. */
int wire_configure(struct wire *wire, const struct wire_config *config);

/* Takes the interface out of its namespace. It stays in memory, down, for the sockets that point to it. */
void wire_unplug(struct wire *wire);

/* Takes one frame, which starts with a virtio_net_hdr. After a batch of them, call wire_finish_batch. */
void wire_receive(struct wire *wire, struct reader frame);
void wire_finish_batch(struct wire *wire);

/* Puts the Ethernet header on a frame, and queues it. */
void wire_queue(struct wire *wire, struct frame *frame, struct ether_addr to, uint16_t type);

static inline void wire_flush(struct wire *wire)
{
	wire->device->flush(wire);
}

static inline uint64_t wire_now(struct wire *wire)
{
	return wire->device->now(wire);
}

static inline struct ether_addr wire_hardware_address(const struct wire *wire)
{
	return *(const struct ether_addr *)wire->interface->hardware_address;
}

static inline bool wire_has_address(const struct wire *wire, ip_t address)
{
	return interface_owning(wire->interface->ns, address) == wire->interface;
}

/* Whether a packet may claim to come from it. */
bool wire_peer_plausible(const struct wire *wire, ip_t address);

static inline bool ether_is_group(struct ether_addr address)
{
	return address.ether_addr_octet[0] & 1;
}

#define ETHER_BROADCAST ((struct ether_addr){ { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } })
