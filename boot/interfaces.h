/* An engine's network, in the sentry: the interfaces that have been handed over, and the ways to and from the
 * loopback of the host's side. All of it belongs to the first container's network namespace. */
#pragma once

#include "boot/dns_relay.h"
#include "common/protocol/wire_config.h"
#include "net/broker/broker.h"

/* Zeroed, it has no network. */
struct wiring {
	struct net_ns *ns;
	struct list cords;
	struct dns_relay relay;
	struct broker forwarded; /* connections to mirrored ports */
};

/* Keeps the namespace for good. With `mirrored`, the launcher opens each port that a guest listens on. */
void wiring_start(struct wiring *wiring, struct net_ns *ns, bool mirrored);

/* An interface is known by its index on the host. The first keeps *packets, and then sets it to -1. */
int wiring_attach(struct wiring *wiring, uint32_t index, const struct wire_config *config, int *packets);
int wiring_configure(struct wiring *wiring, uint32_t index, const struct wire_config *config);
int wiring_detach(struct wiring *wiring, uint32_t index);

/* Turns the loop until what guests have written is sent, or stalls. */
void wiring_flush(struct wiring *wiring, struct kernel *k);
