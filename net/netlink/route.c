/* NETLINK_ROUTE: shows and changes links, addresses and routes, for ip and getifaddrs. */
#include "net/ip/route.h"

#include <linux/rtnetlink.h>

#include "net/netlink/netlink.h"

enum { ABI_IFF_LOWER_UP = 1 << 16, OPERATION_UNKNOWN = 0, OPERATION_DOWN = 2, OPERATION_UP = 6 };

static void put_ip(struct netlink_request *request, uint16_t type, ip_t ip)
{
	netlink_put(request, type, ip_bytes(&ip), ip_size(ip));
}

static bool find_ip(const struct netlink_request *request, uint16_t type, int family, ip_t *out)
{
	struct reader value;
	return netlink_find(request->body, type, &value) &&
	       ip_from_bytes(family, value.next, value.left, out);
}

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
	netlink_put_u32(request, IFLA_TXQLEN, INTERFACE_QUEUE_LENGTH);
	netlink_put_u8(request, IFLA_OPERSTATE,
		       !up	  ? OPERATION_DOWN
		       : loopback ? OPERATION_UNKNOWN
				  : OPERATION_UP);
	netlink_put_u8(request, IFLA_LINKMODE, 0);
	netlink_put_u32(request, IFLA_MTU, interface->mtu);
	netlink_put_u32(request, IFLA_GROUP, 0);
	netlink_put_string(request, IFLA_QDISC, "noqueue");
	netlink_put(request, IFLA_ADDRESS, interface->hardware_address, ETH_ALEN);
	netlink_put(request, IFLA_BROADCAST, broadcast, ETH_ALEN);
	put_statistics(request, interface);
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

/* Whether the attributes ask for no change but to the MTU. */
static bool can_change_link(struct reader attributes, const struct interface *interface)
{
	struct reader value;
	for (int type; (type = netlink_next(&attributes, &value)) >= 0;) {
		bool own_name = type == IFLA_IFNAME && link_by_name(interface->ns, value) == interface;
		if (!own_name && type != IFLA_MTU && type != IFLA_EXT_MASK)
			return false;
	}
	return true;
}

static int set_link(struct netlink_request *request)
{
	struct ifinfomsg link;
	struct interface *interface;
	struct reader value;
	int mtu, err = find_link(request, &link, &interface);
	if (err)
		return err == -ENODEV && request->header.nlmsg_flags & NLM_F_CREATE ? -EOPNOTSUPP : err;
	if (request->header.nlmsg_flags & NLM_F_EXCL)
		return -EEXIST;
	if (!can_change_link(request->body, interface))
		return -EOPNOTSUPP;
	if (netlink_find(request->body, IFLA_MTU, &value))
		err = reader_copy(&value, &mtu, sizeof mtu) ? interface_set_mtu(interface, mtu) : -EINVAL;
	bool sets_up = link.ifi_change ? link.ifi_change & IFF_UP : link.ifi_flags;
	return err || !sets_up ? err : interface_set_up(interface, link.ifi_flags & IFF_UP);
}

static void reply_address(struct netlink_request *request, const struct interface *interface,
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
	netlink_reply(request, RTM_NEWADDR, &address, sizeof address);
	put_ip(request, IFA_ADDRESS, ip);
	if (ip_is_v4(ip)) {
		put_ip(request, IFA_LOCAL, ip);
		if (interface->flags & IFF_BROADCAST)
			put_ip(request, IFA_BROADCAST, ip_prefix_last(prefix));
		netlink_put_string(request, IFA_LABEL, interface->name);
	}
	netlink_put(request, IFA_CACHEINFO, &(struct ifa_cacheinfo){ UINT32_MAX, UINT32_MAX },
		    sizeof(struct ifa_cacheinfo));
}

/* Every request for a dump starts with the family that it is for. */
static bool dump_wants(const struct netlink_request *request, int family)
{
	int wanted = *request->body.next;
	return wanted == family || (wanted != AF_INET && wanted != AF_INET6);
}

static void dump_addresses(struct netlink_request *request, int family)
{
	struct reader body = request->body;
	struct ifaddrmsg filter = { 0 };
	if (request->from->strict)
		reader_copy(&body, &filter, sizeof filter);
	list_for_each(interface, &request->ns->interfaces, struct interface, link) {
		if (!dump_wants(request, family) ||
		    (filter.ifa_index && (int)filter.ifa_index != interface->index))
			continue;
		list_for_each(address, &interface->addresses, struct interface_address, link)
			if (ip_family(address->prefix.address) == family)
				reply_address(request, interface, address->prefix);
	}
}

static int change_address(struct netlink_request *request, bool add)
{
	struct ifaddrmsg address;
	ip_t ip;
	if (!reader_copy(&request->body, &address, sizeof address) ||
	    !(find_ip(request, IFA_LOCAL, address.ifa_family, &ip) ||
	      find_ip(request, IFA_ADDRESS, address.ifa_family, &ip)))
		return -EINVAL;
	struct interface *interface = interface_by_index(request->ns, address.ifa_index);
	if (!interface)
		return -ENODEV;
	if (!add)
		return interface_remove_address(interface, ip);
	int err = interface_add_address(interface, (struct ip_prefix){ ip, address.ifa_prefixlen });
	return err == -EEXIST && request->header.nlmsg_flags & NLM_F_REPLACE ? 0 : err;
}

static void reply_route(struct netlink_request *request, const struct route *route, uint8_t type)
{
	ip_t destination = route->destination.address;
	bool direct = ip_is_any(route->gateway);
	struct rtmsg message = {
		.rtm_family = ip_family(destination),
		.rtm_dst_len = route->destination.length,
		.rtm_table = RT_TABLE_MAIN,
		.rtm_protocol = direct && request->dump ? RTPROT_KERNEL : RTPROT_BOOT,
		.rtm_scope =
			direct && request->dump && ip_is_v4(destination) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
		.rtm_type = type,
	};
	netlink_reply(request, RTM_NEWROUTE, &message, sizeof message);
	netlink_put_u32(request, RTA_TABLE, RT_TABLE_MAIN);
	if (route->destination.length)
		put_ip(request, RTA_DST, destination);
	if (route->metric)
		netlink_put_u32(request, RTA_PRIORITY, route->metric);
	if (!direct)
		put_ip(request, RTA_GATEWAY, route->gateway);
	netlink_put_u32(request, RTA_OIF, route->interface->index);
}

static void dump_route(const struct route *route, void *request)
{
	if (dump_wants(request, ip_family(route->destination.address)))
		reply_route(request, route, RTN_UNICAST);
}

static int get_route(struct netlink_request *request)
{
	struct rtmsg message;
	struct route_result found;
	ip_t ip;
	if (!reader_copy(&request->body, &message, sizeof message) ||
	    !find_ip(request, RTA_DST, message.rtm_family, &ip))
		return -EINVAL;
	int err = route_find(request->ns, ip, 0, &found);
	if (err)
		return err;
	struct route route = {
		.destination = { ip, ip_bits(ip) },
		.gateway = ip_equal(found.next_hop, ip) ? ip_any(ip_family(ip)) : found.next_hop,
		.interface = found.interface,
	};
	reply_route(request, &route, found.interface == request->ns->loopback ? RTN_LOCAL : RTN_UNICAST);
	put_ip(request, RTA_PREFSRC, found.source);
	return 0;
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
		routes_visit(request->ns, dump_route, request);
		return 0;
	case RTM_GETNEIGH:
	case RTM_GETRULE:
	case RTM_GETQDISC:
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
		return get_route(request);
	default:
		return -EOPNOTSUPP;
	}
}
