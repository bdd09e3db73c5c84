/* The routing table, which is a short list, and the choice of a source address. */
#include "net/ip/route.h"

#include <linux/rtnetlink.h>

#include "common/heap.h"
#include "net/netlink/notify.h"

int route_add(const struct route *route)
{
	struct net_ns *ns = route->interface->ns;
	struct route *copy = ns->route_count < ROUTES_MAX ? kmemdup(route, sizeof *route) : NULL;
	if (!copy)
		return -ENOMEM;
	list_append(&ns->routes, &copy->link);
	ns->route_count++;
	netlink_notify_route(copy, true);
	return 0;
}

void route_remove(struct route *route)
{
	list_remove(&route->link);
	route->interface->ns->route_count--;
	netlink_notify_route(route, false);
	kfree(route);
}

void route_remove_all(const struct interface *interface)
{
	list_for_each_safe(route, &interface->ns->routes, struct route, link)
		if (route->interface == interface)
			route_remove(route);
}

static void visit_subnet(struct interface *interface, struct ip_prefix prefix,
			 void (*visit)(const struct route *route, void *context), void *context)
{
	const struct route subnet = {
		.destination = { ip_prefix_first(prefix), prefix.length },
		.gateway = ip_any(ip_family(prefix.address)),
		.interface = interface,
		.source = ip_is_v4(prefix.address) ? prefix.address : in6addr_any,
		.protocol = RTPROT_KERNEL,
	};
	if (interface != interface->ns->loopback)
		visit(&subnet, context);
}

void routes_visit(const struct net_ns *ns, void (*visit)(const struct route *route, void *context),
		  void *context)
{
	list_for_each(route, &ns->routes, struct route, link)
		if (route->type || route->interface->flags & IFF_UP)
			visit(route, context);
	list_for_each(interface, &ns->interfaces, struct interface, link)
		list_for_each(address, &interface->addresses, struct interface_address, link)
			if (interface->flags & IFF_UP)
				visit_subnet(interface, address->prefix, visit, context);
}

static void visit_address(struct interface *interface, struct ip_prefix prefix,
			  void (*visit)(const struct route *route, void *context), void *context)
{
	ip_t own = prefix.address;
	bool has_v4_subnet = ip_is_v4(own) && prefix.length < IPV4_BITS;
	struct route route = { .destination = { ip_prefix_first(prefix), prefix.length },
			       .gateway = ip_any(ip_family(own)),
			       .interface = interface,
			       .source = ip_is_v4(own) ? own : in6addr_any,
			       .type = RTN_LOCAL,
			       .protocol = RTPROT_KERNEL };
	if (has_v4_subnet && interface == interface->ns->loopback)
		visit(&route, context);
	route.destination = (struct ip_prefix){ own, ip_bits(own) };
	visit(&route, context);
	route.destination.address = ip_prefix_last(prefix);
	route.type = RTN_BROADCAST;
	if (has_v4_subnet && prefix.length < IPV4_BITS - 1)
		visit(&route, context);
}

void routes_visit_local(const struct net_ns *ns, void (*visit)(const struct route *route, void *context),
			void *context)
{
	list_for_each(interface, &ns->interfaces, struct interface, link)
		list_for_each(address, &interface->addresses, struct interface_address, link)
			if (interface->flags & IFF_UP)
				visit_address(interface, address->prefix, visit, context);
}

static void announce(const struct route *route, void *added)
{
	netlink_notify_route(route, *(bool *)added);
}

void routes_announce_implied(struct interface *interface, struct ip_prefix prefix, bool added)
{
	if (!(interface->flags & IFF_UP))
		return;
	visit_subnet(interface, prefix, announce, &added);
	visit_address(interface, prefix, announce, &added);
}

struct search {
	ip_t destination;
	int device;
	struct route best;
};

static void consider(const struct route *route, void *context)
{
	struct search *search = context;
	if (!ip_prefix_contains(route->destination, search->destination) ||
	    (search->device && route->interface->index != search->device))
		return;
	int longer = route->destination.length - search->best.destination.length;
	if (!search->best.interface || longer > 0 || (!longer && route->metric < search->best.metric))
		search->best = *route;
}

/* Prefers an address of the destination's scope, and then one on the subnet of the next hop. */
static int choose_source(struct route_result *found, ip_t destination)
{
	int best = 0;
	list_for_each(address, &found->interface->addresses, struct interface_address, link) {
		ip_t candidate = address->prefix.address;
		int score = 1 + 2 * (ip_needs_scope(candidate) == ip_needs_scope(destination)) +
			    ip_prefix_contains(address->prefix, found->next_hop);
		if (ip_family(candidate) == ip_family(destination) && score > best) {
			best = score;
			found->source = candidate;
		}
	}
	return best && found->interface->flags & IFF_UP ? 0 : -ENETUNREACH;
}

static int refusal_of(const struct route *route)
{
	if (route->type == RTN_BLACKHOLE)
		return -EINVAL;
	return route->type == RTN_PROHIBIT ? -EACCES : -EHOSTUNREACH;
}

int route_find(const struct net_ns *ns, ip_t destination, int device, struct route_result *out)
{
	*out = (struct route_result){ ns->loopback, destination, destination };
	if (interface_owning(ns, destination)) {
		if (ip_is_loopback(destination))
			out->source = ip_loopback(ip_family(destination));
		return ns->loopback->flags & IFF_UP ? 0 : -ENETUNREACH;
	}
	bool to_many = ip_is_multicast(destination) || ip_is_broadcast(ns, destination);
	ip_t preferred = in6addr_any;
	if (to_many && device) {
		out->interface = interface_by_index(ns, device);
	} else {
		struct search search = { destination, device };
		routes_visit(ns, consider, &search);
		if (search.best.type)
			return refusal_of(&search.best);
		if (search.best.protocol != RTPROT_KERNEL && !ip_is_any(search.best.source))
			preferred = search.best.source;
		out->interface = search.best.interface;
		if (!to_many && !ip_is_any(search.best.gateway))
			out->next_hop = search.best.gateway;
	}
	if (!out->interface)
		return -ENETUNREACH;
	if (ip_is_any(preferred))
		return choose_source(out, destination);
	out->source = preferred;
	return 0;
}
