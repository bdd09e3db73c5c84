/* Taking over the interface of a host's network namespace. Nothing in the namespace is changed that would
 * outlast the launcher, however that ends. */
#pragma once

#include "common/protocol/wire_config.h"

struct netns {
	struct wire_config config;
	int index;     /* of the interface, on the host */
	int packets;   /* the packet socket, for the sentry */
	int netfilter; /* while this socket is open, the host's own stack gets nothing from the interface */
};

/* For a namespace with one interface. Needs CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW over it. After an
 * error the caller may be left inside the namespace. */
struct netns *netns_take_over(const char *path);

/* Its steps. All but the first are taken inside the namespace, and use `path` only to say what failed. */

int netns_enter(const char *path); /* returns the namespace that it has left */
int netns_leave(int way_back);
int netns_open_netlink(int protocol);

/* Reads the settings of each Ethernet interface that is up, over a NETLINK_ROUTE socket. */
int netns_read_interfaces(int socket, const char *path, struct netns **list, size_t *count);
void netns_free_interfaces(struct netns *list, size_t count);

/* Blocks the host's stack through `netfilter`, a NETLINK_NETFILTER socket, and opens `packets`. */
int netns_take(struct netns *netns, const char *path);

/* Changes to the firewall. Each returns 0 or a negative errno, and records no error. The last is for a
 * resolver on the host that asks from inside the namespace: the host's stack then gets ARP and what comes
 * from port 53. */
int netns_block_host(const struct netns *netns);
int netns_release(const struct netns *netns);
int netns_admit_dns(const struct netns *netns);
