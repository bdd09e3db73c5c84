/* Taking over the interface of a host's network namespace. Nothing in the namespace is changed that would
 * outlast the launcher, however that ends. */
#pragma once

#include "net/link/wire_config.h"

struct netns {
	int ordinal;	     /* which of the Ethernet interfaces that are up, from 0 */
	bool host_hears_dns; /* for a resolver on the host that asks from inside the namespace */

	struct wire_config config;
	int index;   /* of the interface, on the host */
	int packets; /* the packet socket, for the sentry */
	int claim;   /* while this is open, the host's own stack hears nothing from the interface */
};

/* Needs CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW over the namespace. Gives up on failure. */
struct netns *netns_take_over(const char *path);

/* The same for one of several, as the first two fields say. Returns how many there are, and has taken none if
 * they are too few. */
int netns_take_one(const char *path, struct netns *netns);

/* Between the files of this part. Each returns a negative errno on failure. */

/* Reads the interface's settings over a NETLINK_ROUTE socket. Returns how many Ethernet interfaces are up,
 * and has read them only if that is enough. */
int netns_survey(int socket, struct netns *out);

/* Has a NETLINK_NETFILTER socket become the claim. */
int netns_claim(int socket, const struct netns *netns);
