/* NETLINK_ROUTE: shows and changes links and addresses, for ip and getifaddrs. */
#include "net/ip/route.h"

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "net/netlink/netlink.h"
#include "net/netlink/notify.h"

enum { ABI_IFF_LOWER_UP = 1 << 16, OPERATION_UNKNOWN = 0, OPERATION_DOWN = 2, OPERATION_UP = 6 };

static void put_statistics(struct netlink_request *request, const struct interface *interface)
{
	const struct interface_counters *in = &interface->received, *out = &interface->sent;
	struct rtnl_link_stats64 wide = { in->packets, out->packets, in->bytes, out->bytes,
					  in->errors,  out->errors,  in->drops, out->drops };
	struct rtnl_link_stats narrow = { in->packets, out->packets, in->bytes, out->bytes,
					  in->errors,  out->errors,  in->drops, out->drops };
	netlink_put(request, IFLA_STATS64, &wide, sizeof wide);
	netlink_put(request, IFLA_STATS, &narrow, sizeof narrow);
}

static void reply_link(struct netlink_request *request, const struct interface *interface)
{
	bool up = interface->flags & IFF_UP, loopback = interface->flags & IFF_LOOPBACK;
	struct ifinfomsg link = { .ifi_type = interface->hardware_type,
				  .ifi_index = interface->index,
				  .ifi_flags = interface->flags | (up ? ABI_IFF_LOWER_UP : 0) };
	uint8_t broadcast[ETH_ALEN];
	memset(broadcast, loopback ? 0 : 0xff, sizeof broadcast);
	netlink_reply(request, RTM_NEWLINK, &link, sizeof link);
	netlink_put_string(request, IFLA_IFNAME, interface->name);
	netlink_put_u32(request, IFLA_TXQLEN, interface->queue_length);
	netlink_put_u8(request, IFLA_OPERSTATE,
		       !up	  ? OPERATION_DOWN
		       : loopback ? OPERATION_UNKNOWN
				  : OPERATION_UP);
	netlink_put_u8(request, IFLA_LINKMODE, 0);
	netlink_put_u32(request, IFLA_MTU, interface->mtu);
	netlink_put_u32(request, IFLA_GROUP, 0);
	netlink_put_u32(request, IFLA_PROMISCUITY, !!(interface->flags & IFF_PROMISC));
	netlink_put_u32(request, IFLA_NUM_TX_QUEUES, 1);
	netlink_put_u32(request, IFLA_NUM_RX_QUEUES, 1);
	netlink_put_u8(request, IFLA_CARRIER, true);
	netlink_put_string(request, IFLA_QDISC, "noqueue");
	netlink_put(request, IFLA_ADDRESS, interface->hardware_address, ETH_ALEN);
	netlink_put(request, IFLA_BROADCAST, broadcast, ETH_ALEN);
	put_statistics(request, interface);
}

void netlink_notify_link(const struct interface *interface)
{
	struct netlink_request notification = { .ns = interface->ns };
	reply_link(&notification, interface);
	netlink_broadcast(&notification, RTNLGRP_LINK);
}

static struct interface *link_by_name(const struct net_ns *ns, struct reader value)
{
	char name[IFNAMSIZ] = "";
	reader_copy(&value, name, MIN(value.left, sizeof name - 1));
	return interface_by_name(ns, name);
}

static int find_link(struct netlink_request *request, struct ifinfomsg *link, struct interface **out)
{
	struct reader name;
	if (!reader_copy(&request->body, link, sizeof *link))
		return -EINVAL;
	*out = interface_by_index(request->ns, link->ifi_index);
	if (!link->ifi_index && netlink_find(request->body, IFLA_IFNAME, &name))
		*out = link_by_name(request->ns, name);
	return *out ? 0 : -ENODEV;
}

static int get_link(struct netlink_request *request)
{
	struct ifinfomsg link;
	struct interface *interface;
	int err = find_link(request, &link, &interface);
	if (!err)
		reply_link(request, interface);
	return err;
}

/* Whether the attributes ask for no change but to the MTU or the length of the queue. */
static bool can_change_link(struct reader attributes, const struct interface *interface)
{
	struct reader value;
	for (int type; (type = netlink_next(&attributes, &value)) >= 0;) {
		bool own_name = type == IFLA_IFNAME && link_by_name(interface->ns, value) == interface;
		if (!own_name && type != IFLA_MTU && type != IFLA_TXQLEN && type != IFLA_EXT_MASK)
			return false;
	}
	return true;
}

static int set_link(struct netlink_request *request)
{
	struct ifinfomsg link;
	struct interface *interface;
	struct reader value;
	int mtu, length, err = find_link(request, &link, &interface);
	if (err)
		return err == -ENODEV && request->header.nlmsg_flags & NLM_F_CREATE ? -EOPNOTSUPP : err;
	if (request->header.nlmsg_flags & NLM_F_EXCL)
		return -EEXIST;
	if (!can_change_link(request->body, interface))
		return -EOPNOTSUPP;
	if (netlink_find(request->body, IFLA_MTU, &value))
		err = reader_copy(&value, &mtu, sizeof mtu) ? interface_set_mtu(interface, mtu) : -EINVAL;
	if (!err && netlink_find(request->body, IFLA_TXQLEN, &value))
		err = reader_copy(&value, &length, sizeof length)
			      ? interface_set_queue_length(interface, length)
			      : -EINVAL;
	uint32_t mask = link.ifi_change ?: link.ifi_flags ? UINT32_MAX : 0;
	return err ?: interface_change_flags(interface, link.ifi_flags, mask);
}

static void reply_address(struct netlink_request *request, uint16_t type, const struct interface *interface,
			  struct ip_prefix prefix)
{
	ip_t ip = prefix.address;
	struct ifaddrmsg address = {
		.ifa_family = ip_family(ip),
		.ifa_prefixlen = prefix.length,
		.ifa_flags = IFA_F_PERMANENT,
		.ifa_scope = ip_is_loopback(ip)	  ? RT_SCOPE_HOST
			     : ip_needs_scope(ip) ? RT_SCOPE_LINK
						  : RT_SCOPE_UNIVERSE,
		.ifa_index = interface->index,
	};
	netlink_reply(request, type, &address, sizeof address);
	netlink_put_ip(request, IFA_ADDRESS, ip);
	if (ip_is_v4(ip)) {
		netlink_put_ip(request, IFA_LOCAL, ip);
		if (interface->flags & IFF_BROADCAST)
			netlink_put_ip(request, IFA_BROADCAST, ip_prefix_last(prefix));
		netlink_put_string(request, IFA_LABEL, interface->name);
	}
	netlink_put_u32(request, IFA_FLAGS, address.ifa_flags);
	netlink_put(request, IFA_CACHEINFO, &(struct ifa_cacheinfo){ UINT32_MAX, UINT32_MAX },
		    sizeof(struct ifa_cacheinfo));
}

void netlink_notify_address(const struct interface *interface, struct ip_prefix prefix, bool added)
{
	struct netlink_request notification = { .ns = interface->ns };
	reply_address(&notification, added ? RTM_NEWADDR : RTM_DELADDR, interface, prefix);
	netlink_broadcast(&notification,
			  ip_is_v4(prefix.address) ? RTNLGRP_IPV4_IFADDR : RTNLGRP_IPV6_IFADDR);
}

static void dump_addresses(struct netlink_request *request, int family)
{
	struct reader body = request->body;
	struct ifaddrmsg filter = { 0 };
	if (request->from->strict)
		reader_copy(&body, &filter, sizeof filter);
	list_for_each(interface, &request->ns->interfaces, struct interface, link) {
		if (!netlink_dump_wants(request, family) ||
		    (filter.ifa_index && (int)filter.ifa_index != interface->index))
			continue;
		list_for_each(address, &interface->addresses, struct interface_address, link)
			if (ip_family(address->prefix.address) == family)
				reply_address(request, RTM_NEWADDR, interface, address->prefix);
	}
}

static int change_address(struct netlink_request *request, bool add)
{
	struct ifaddrmsg address;
	ip_t ip;
	if (!reader_copy(&request->body, &address, sizeof address) ||
	    !(netlink_find_ip(request, IFA_LOCAL, address.ifa_family, &ip) ||
	      netlink_find_ip(request, IFA_ADDRESS, address.ifa_family, &ip)))
		return -EINVAL;
	struct interface *interface = interface_by_index(request->ns, address.ifa_index);
	if (!interface)
		return -ENODEV;
	if (!add)
		return interface_remove_address(interface, ip);
	int err = interface_add_address(interface, (struct ip_prefix){ ip, address.ifa_prefixlen });
	return err == -EEXIST && request->header.nlmsg_flags & NLM_F_REPLACE ? 0 : err;
}

static void reply_neighbour(const struct interface *interface, ip_t address, const uint8_t *hardware_address,
			    void *request)
{
	const struct ndmsg neighbour = { .ndm_family = ip_family(address),
					 .ndm_ifindex = interface->index,
					 .ndm_state = NUD_REACHABLE,
					 .ndm_type = RTN_UNICAST };
	if (!netlink_dump_wants(request, neighbour.ndm_family))
		return;
	netlink_reply(request, RTM_NEWNEIGH, &neighbour, sizeof neighbour);
	netlink_put_ip(request, NDA_DST, address);
	netlink_put(request, NDA_LLADDR, hardware_address, ETH_ALEN);
}

static void reply_queue(struct netlink_request *request, const struct interface *interface)
{
	const struct tcmsg queue = { .tcm_ifindex = interface->index,
				     .tcm_parent = TC_H_ROOT,
				     .tcm_info = 1 };
	netlink_reply(request, RTM_NEWQDISC, &queue, sizeof queue);
	netlink_put_string(request, TCA_KIND, "noqueue");
}

static int dump(struct netlink_request *request)
{
	request->dump = true;
	switch (request->header.nlmsg_type) {
	case RTM_GETLINK:
		list_for_each(interface, &request->ns->interfaces, struct interface, link)
			reply_link(request, interface);
		return 0;
	case RTM_GETADDR:
		dump_addresses(request, AF_INET);
		dump_addresses(request, AF_INET6);
		return 0;
	case RTM_GETROUTE:
		netlink_dump_routes(request);
		return 0;
	case RTM_GETRULE:
		netlink_dump_rules(request);
		return 0;
	case RTM_GETNEIGH:
		list_for_each(interface, &request->ns->interfaces, struct interface, link)
			if (interface->ops->visit_neighbours)
				interface->ops->visit_neighbours(interface, reply_neighbour, request);
		return 0;
	case RTM_GETQDISC:
		list_for_each(interface, &request->ns->interfaces, struct interface, link)
			if (interface->flags & IFF_UP)
				reply_queue(request, interface);
		return 0;
	case RTM_GETTCLASS:
	case RTM_GETTFILTER:
	case RTM_GETNEXTHOP:
	case RTM_GETADDRLABEL:
	case RTM_GETNSID:
		return 0; /* there are none to show */
	default:
		return -EOPNOTSUPP;
	}
}

int netlink_route(struct netlink_request *request)
{
	uint16_t type = request->header.nlmsg_type;
	bool reads = type % 4 == RTM_GETLINK % 4; /* types come in fours: new, delete, get and set */
	if (!request->body.left)
		return 0;
	if (!reads && !net_ns_admin(request->ns, request->caller->cred))
		return -EPERM;
	if (reads && request->header.nlmsg_flags & NLM_F_DUMP)
		return dump(request);
	switch (type) {
	case RTM_GETLINK:
		return get_link(request);
	case RTM_NEWLINK:
	case RTM_SETLINK:
		return set_link(request);
	case RTM_NEWADDR:
	case RTM_DELADDR:
		return change_address(request, type == RTM_NEWADDR);
	case RTM_GETROUTE:
		return netlink_get_route(request);
	case RTM_NEWROUTE:
	case RTM_DELROUTE:
		return netlink_change_route(request, type == RTM_NEWROUTE);
	default:
		return -EOPNOTSUPP;
	}
}
