/* Checks and makes the changes to the routing table that a guest asks for, by netlink or by an ioctl. */
#include <linux/rtnetlink.h>

#include "net/ip/route.h"
#include "net/netlink/notify.h"

enum { METRIC_DEFAULT_V6 = 1024 };

static bool same_destination(const struct route *a, const struct route *b)
{
	return a->destination.length == b->destination.length &&
	       ip_equal(a->destination.address, b->destination.address);
}

int route_delete(struct net_ns *ns, const struct route *wanted)
{
	list_for_each(route, &ns->routes, struct route, link) {
		if (same_destination(route, wanted) && (!wanted->metric || wanted->metric == route->metric) &&
		    (!wanted->interface || wanted->interface == route->interface) &&
		    (ip_is_any(wanted->gateway) || ip_equal(wanted->gateway, route->gateway))) {
			route->interface->has_lost_setup |= !route->protocol;
			route_remove(route);
			return 0;
		}
	}
	return -ESRCH;
}

void routes_prune(const struct interface *interface)
{
	list_for_each_safe(route, &interface->ns->routes, struct route, link) {
		if (!route->protocol || route->type)
			continue;
		bool is_down = route->interface == interface && !(interface->flags & IFF_UP);
		bool lost_source =
			!ip_is_any(route->source) && !interface_owning(interface->ns, route->source);
		if (is_down || lost_source)
			route_remove(route);
	}
}

/* A gateway must itself be on a link, unless the request vouches for that. */
static int choose_interface(struct net_ns *ns, struct route *route, bool on_link)
{
	if (route->type) {
		route->interface = ns->loopback;
		return 0;
	}
	if (!ip_is_any(route->gateway) && !on_link) {
		struct route_result found;
		if (route_find(ns, route->gateway, route->interface ? route->interface->index : 0, &found) ||
		    !ip_equal(found.next_hop, route->gateway))
			return ip_is_v4(route->gateway) ? -ENETUNREACH : -EHOSTUNREACH;
		route->interface = route->interface ?: found.interface;
	}
	if (!route->interface)
		return -ENODEV;
	return route->interface->flags & IFF_UP ? 0 : -ENETDOWN;
}

static int add_route(struct net_ns *ns, struct route *added, uint16_t flags)
{
	if (!added->metric && !ip_is_v4(added->destination.address))
		added->metric = METRIC_DEFAULT_V6;
	if (!ip_is_any(added->source) && !interface_owning(ns, added->source))
		return -EINVAL;
	list_for_each(route, &ns->routes, struct route, link) {
		if (!same_destination(route, added) || route->metric != added->metric)
			continue;
		if (flags & NLM_F_REPLACE && !(flags & NLM_F_EXCL)) {
			route->interface->has_lost_setup |= !route->protocol;
			added->link = route->link;
			*route = *added;
			netlink_notify_route(route, true);
			return 0;
		}
		if (flags & NLM_F_EXCL ||
		    (route->interface == added->interface && ip_equal(route->gateway, added->gateway)))
			return -EEXIST;
	}
	return flags & NLM_F_CREATE ? route_add(added) : -ENOENT;
}

int route_insert(struct net_ns *ns, struct route *route, uint16_t flags, bool gateway_on_link)
{
	return choose_interface(ns, route, gateway_on_link) ?: add_route(ns, route, flags);
}
