/* Adds, finds and configures the interfaces of a network namespace, and their addresses. */
#include "net/interface.h"

#include <stdio.h>

#include "common/heap.h"
#include "net/ip/route.h"
#include "net/netlink/notify.h"

enum { MTU_MIN = 68, MTU_MAX = 65536, BROADCAST_PREFIX_MAX = 30 };

struct interface *interface_new(struct net_ns *ns, const struct link_ops *ops, const char *name)
{
	struct interface *interface = kalloc(sizeof *interface);
	if (!interface)
		return NULL;
	const struct interface *last = list_last(&ns->interfaces, struct interface, link);
	interface->ns = ns;
	interface->ops = ops;
	interface->queue_length = INTERFACE_QUEUE_LENGTH;
	interface->ipv6_disabled = ns->settings.ipv6_disabled[1];
	interface->index = last ? last->index + 1 : 1;
	snprintf(interface->name, sizeof interface->name, "%s", name);
	list_append(&ns->interfaces, &interface->link);
	return interface;
}

void interface_free(struct interface *interface)
{
	if (interface->ops->release)
		interface->ops->release(interface);
	route_remove_all(interface);
	list_for_each_safe(address, &interface->addresses, struct interface_address, link)
		kfree(address);
	list_remove(&interface->link);
	kfree(interface);
}

struct interface *interface_by_index(const struct net_ns *ns, int index)
{
	list_for_each(interface, &ns->interfaces, struct interface, link)
		if (interface->index == index)
			return interface;
	return NULL;
}

struct interface *interface_by_name(const struct net_ns *ns, const char *name)
{
	list_for_each(interface, &ns->interfaces, struct interface, link)
		if (!strncmp(interface->name, name, sizeof interface->name))
			return interface;
	return NULL;
}

void interface_note_setup(struct interface *interface)
{
	interface->given_mtu = interface->mtu;
	interface->has_lost_setup = false;
	list_for_each(address, &interface->addresses, struct interface_address, link)
		address->is_given = true;
}

int interface_set_up(struct interface *interface, bool up)
{
	const uint32_t up_flags = IFF_UP | IFF_RUNNING;
	if (up == !!(interface->flags & IFF_UP))
		return 0;
	int err = up && interface->ops->start ? interface->ops->start(interface) : 0;
	if (err)
		return err;
	interface->flags = up ? interface->flags | up_flags : interface->flags & ~up_flags;
	netlink_notify_link(interface);
	list_for_each(address, &interface->addresses, struct interface_address, link)
		routes_announce_implied(interface, address->prefix, true);
	routes_prune(interface);
	return 0;
}

/* Without packet sockets or a filter in a device, only IFF_UP changes what is received. */
int interface_change_flags(struct interface *interface, uint32_t flags, uint32_t mask)
{
	const uint32_t advisory =
		IFF_DEBUG | IFF_NOTRAILERS | IFF_PROMISC | IFF_ALLMULTI | IFF_MULTICAST | IFF_DYNAMIC;
	uint32_t changed = (flags ^ interface->flags) & mask;
	interface->flags ^= changed & advisory;
	if (changed & IFF_UP)
		return interface_set_up(interface, flags & IFF_UP);
	if (changed & advisory)
		netlink_notify_link(interface);
	return 0;
}

int interface_set_queue_length(struct interface *interface, int length)
{
	if (length < 0)
		return -EINVAL;
	interface->queue_length = length;
	netlink_notify_link(interface);
	return 0;
}

int interface_set_ipv6_disabled(struct interface *interface, bool disabled)
{
	interface->ipv6_disabled = disabled;
	if (!disabled)
		return interface->flags & IFF_UP && interface->ops->start ? interface->ops->start(interface)
									  : 0;
	for (const struct ip_prefix *prefix; (prefix = interface_address(interface, AF_INET6));)
		interface_remove_address(interface, prefix->address);
	return 0;
}

int interface_set_mtu(struct interface *interface, int mtu)
{
	if (mtu < MTU_MIN || mtu > MTU_MAX)
		return -EINVAL;
	if (interface->mtu == mtu)
		return 0;
	interface->mtu = mtu;
	netlink_notify_link(interface);
	return 0;
}

int interface_add_address(struct interface *interface, struct ip_prefix prefix)
{
	size_t count = 0;
	if (prefix.length < 0 || prefix.length > ip_bits(prefix.address))
		return -EINVAL;
	if (interface->ipv6_disabled && !ip_is_v4(prefix.address))
		return -EACCES;
	list_for_each(address, &interface->addresses, struct interface_address, link) {
		if (ip_equal(address->prefix.address, prefix.address))
			return -EEXIST;
		count++;
	}
	struct interface_address *added = count < INTERFACE_ADDRESSES_MAX ? kalloc(sizeof *added) : NULL;
	if (!added)
		return -ENOBUFS;
	added->prefix = prefix;
	list_append(&interface->addresses, &added->link);
	netlink_notify_address(interface, prefix, true);
	routes_announce_implied(interface, prefix, true);
	return 0;
}

int interface_remove_address(struct interface *interface, ip_t unwanted)
{
	list_for_each(address, &interface->addresses, struct interface_address, link) {
		if (ip_equal(address->prefix.address, unwanted)) {
			bool follows_ipv6 = interface->ipv6_disabled && !ip_is_v4(unwanted);
			interface->has_lost_setup |= address->is_given && !follows_ipv6;
			list_remove(&address->link);
			netlink_notify_address(interface, address->prefix, false);
			routes_announce_implied(interface, address->prefix, false);
			routes_prune(interface);
			kfree(address);
			return 0;
		}
	}
	return -EADDRNOTAVAIL;
}

const struct ip_prefix *interface_address(const struct interface *interface, int family)
{
	list_for_each(address, &interface->addresses, struct interface_address, link)
		if (ip_family(address->prefix.address) == family)
			return &address->prefix;
	return NULL;
}

struct interface *interface_owning(const struct net_ns *ns, ip_t wanted)
{
	list_for_each(interface, &ns->interfaces, struct interface, link) {
		bool whole_subnet = interface == ns->loopback && ip_is_v4(wanted);
		list_for_each(address, &interface->addresses, struct interface_address, link)
			if (ip_equal(address->prefix.address, wanted) ||
			    (whole_subnet && ip_prefix_contains(address->prefix, wanted)))
				return interface;
	}
	return NULL;
}

bool ip_is_broadcast(const struct net_ns *ns, ip_t wanted)
{
	if (!ip_is_v4(wanted))
		return false;
	list_for_each(interface, &ns->interfaces, struct interface, link)
		list_for_each(address, &interface->addresses, struct interface_address, link)
			if (ip_is_v4(address->prefix.address) &&
			    address->prefix.length <= BROADCAST_PREFIX_MAX &&
			    ip_equal(ip_prefix_last(address->prefix), wanted))
				return true;
	return ip_to_v4(wanted) == INADDR_BROADCAST;
}
