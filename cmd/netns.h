/* Taking over the interface of a host's network namespace. Nothing in the namespace is changed that would
 * outlast the launcher, however that ends. */
#pragma once

#include "net/link/wire_config.h"

struct netns {
	struct wire_config config;
	int index;   /* of the interface, on the host */
	int packets; /* the packet socket, for the sentry */
	int claim;   /* while this is open, the host's own stack hears nothing from the interface */
};

/* Needs CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW over the namespace. Gives up on failure. */
struct netns *netns_take_over(const char *path);

/* Between the files of this part. Each returns a negative errno on failure. */

/* Reads the interface's settings over a NETLINK_ROUTE socket. Returns how many Ethernet interfaces are up,
 * and has read them only if that is 1. */
int netns_survey(int socket, struct netns *out);

/* Has a NETLINK_NETFILTER socket become the claim. */
int netns_claim(int socket, const char *interface);
