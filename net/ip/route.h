/* Routing. An interface's addresses imply the routes to itself and to its subnets; others are added. */
#pragma once

#include "net/interface.h"

struct route {
	struct list link;
	struct ip_prefix destination;
	ip_t gateway; /* an "any" address if the destination is on the link */
	struct interface *interface;
	uint32_t metric;
	ip_t source;	  /* for what it carries; or an "any" address, or zeroes, to have one chosen */
	uint8_t type;	  /* 0 for a plain one; or RTN_BLACKHOLE, RTN_UNREACHABLE or RTN_PROHIBIT */
	uint8_t protocol; /* who made it, as an RTPROT_ number; 0 for whoever set the sandbox up */
};

enum { ROUTES_MAX = 4096 };

int route_add(const struct route *route); /* copies it */
void route_remove(struct route *route);

/* As a guest asks for them. Inserting checks the route and finds its interface if it has none; `flags` are
 * netlink's NLM_F_CREATE, _EXCL and _REPLACE. In deleting, what is left out matches anything. */
int route_insert(struct net_ns *ns, struct route *route, uint16_t flags, bool gateway_on_link);
int route_delete(struct net_ns *ns, const struct route *wanted);
void route_remove_all(const struct interface *interface);

/* Deletes the routes that a guest has added through an interface, once that is down, or once the address
 * that they send from has gone. */
void routes_prune(const struct interface *interface);

/* Calls `visit` for each route through an interface that is up, but for those to the namespace itself. */
void routes_visit(const struct net_ns *ns, void (*visit)(const struct route *route, void *context),
		  void *context);

/* The same for those to the namespace itself, whose type is RTN_LOCAL, and for RTN_BROADCAST ones. */
void routes_visit_local(const struct net_ns *ns, void (*visit)(const struct route *route, void *context),
			void *context);

/* Tells netlink's listeners of the routes that come or go with an address, if its interface is up. */
void routes_announce_implied(struct interface *interface, struct ip_prefix prefix, bool added);

/* The result of a route lookup for one destination. */
struct route_result {
	struct interface *interface; /* the loopback one, for any address of the namespace's own */
	ip_t source, next_hop;
};

/* `device` is the index of the only interface that may be used, or 0. Returns 0, -ENETUNREACH, or the errno
 * of a route that refuses. */
int route_find(const struct net_ns *ns, ip_t destination, int device, struct route_result *out);
