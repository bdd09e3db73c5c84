/* NETLINK_ROUTE: shows, adds and deletes routes. Only the main table can be changed. The local one follows
 * from the addresses. */
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "net/netlink/netlink.h"
#include "net/netlink/notify.h"

enum { PREFERENCE_MEDIUM };

/* `kind` is an RTN_ number. */
static void reply_route(struct netlink_request *request, uint16_t type, const struct route *route,
			uint8_t kind, uint32_t flags)
{
	ip_t destination = route->destination.address;
	bool direct = ip_is_any(route->gateway);
	bool has_scope = direct && ip_is_v4(destination) && !flags;
	bool on_link = has_scope && (kind == RTN_UNICAST || kind == RTN_BROADCAST);
	uint8_t table =
		route->type == RTN_LOCAL || route->type == RTN_BROADCAST ? RT_TABLE_LOCAL : RT_TABLE_MAIN;
	struct rtmsg message = {
		.rtm_family = ip_family(destination),
		.rtm_dst_len = route->destination.length,
		.rtm_table = table,
		.rtm_protocol = route->protocol ?: RTPROT_BOOT,
		.rtm_scope = on_link ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
		.rtm_type = kind,
		.rtm_flags = flags,
	};
	if (has_scope && kind == RTN_LOCAL)
		message.rtm_scope = RT_SCOPE_HOST;
	netlink_reply(request, type, &message, sizeof message);
	netlink_put_u32(request, RTA_TABLE, table);
	if (route->destination.length)
		netlink_put_ip(request, RTA_DST, destination);
	if (route->metric)
		netlink_put_u32(request, RTA_PRIORITY, route->metric);
	if (!ip_is_any(route->source))
		netlink_put_ip(request, RTA_PREFSRC, route->source);
	if (!direct)
		netlink_put_ip(request, RTA_GATEWAY, route->gateway);
	if (!route->type || table == RT_TABLE_LOCAL || !ip_is_v4(destination))
		netlink_put_u32(request, RTA_OIF, route->interface->index);
	if (!ip_is_v4(destination))
		netlink_put_u8(request, RTA_PREF, PREFERENCE_MEDIUM);
}

void netlink_notify_route(const struct route *route, bool added)
{
	struct netlink_request notification = { .ns = route->interface->ns };
	reply_route(&notification, added ? RTM_NEWROUTE : RTM_DELROUTE, route, route->type ?: RTN_UNICAST, 0);
	netlink_broadcast(&notification,
			  ip_is_v4(route->destination.address) ? RTNLGRP_IPV4_ROUTE : RTNLGRP_IPV6_ROUTE);
}

static void dump_route(const struct route *route, void *request)
{
	if (netlink_dump_wants(request, ip_family(route->destination.address)))
		reply_route(request, RTM_NEWROUTE, route, route->type ?: RTN_UNICAST, 0);
}

/* A socket that asks for strict checks can name a table, and is then given no other. */
static uint32_t table_wanted(const struct netlink_request *request)
{
	struct reader attributes = request->body, value;
	struct rtmsg filter;
	if (!request->from->strict || !reader_copy(&attributes, &filter, sizeof filter))
		return RT_TABLE_UNSPEC;
	uint32_t table = filter.rtm_table;
	if (netlink_find(attributes, RTA_TABLE, &value))
		reader_copy(&value, &table, sizeof table);
	return table;
}

void netlink_dump_routes(struct netlink_request *request)
{
	uint32_t table = table_wanted(request);
	if (!table || table == RT_TABLE_MAIN)
		routes_visit(request->ns, dump_route, request);
	if (!table || table == RT_TABLE_LOCAL)
		routes_visit_local(request->ns, dump_route, request);
}

static void reply_rule(struct netlink_request *request, uint8_t family, uint32_t priority, uint8_t table)
{
	const struct fib_rule_hdr rule = { family, .table = table, .action = FR_ACT_TO_TBL };
	if (!netlink_dump_wants(request, family))
		return;
	netlink_reply(request, RTM_NEWRULE, &rule, sizeof rule);
	netlink_put_u32(request, FRA_TABLE, table);
	if (priority)
		netlink_put_u32(request, FRA_PRIORITY, priority);
}

/* Those that Linux starts with. */
void netlink_dump_rules(struct netlink_request *request)
{
	enum { MAIN_PRIORITY = 32766 };
	reply_rule(request, AF_INET, 0, RT_TABLE_LOCAL);
	reply_rule(request, AF_INET, MAIN_PRIORITY, RT_TABLE_MAIN);
	reply_rule(request, AF_INET, MAIN_PRIORITY + 1, RT_TABLE_DEFAULT);
	reply_rule(request, AF_INET6, 0, RT_TABLE_LOCAL);
	reply_rule(request, AF_INET6, MAIN_PRIORITY, RT_TABLE_MAIN);
}

static uint32_t find_u32(const struct netlink_request *request, uint16_t type)
{
	struct reader value;
	uint32_t number = 0;
	if (netlink_find(request->body, type, &value))
		reader_copy(&value, &number, sizeof number);
	return number;
}

int netlink_get_route(struct netlink_request *request)
{
	struct rtmsg message;
	struct route_result found;
	ip_t ip;
	if (!reader_copy(&request->body, &message, sizeof message) ||
	    !netlink_find_ip(request, RTA_DST, message.rtm_family, &ip))
		return -EINVAL;
	int err = route_find(request->ns, ip, (int)find_u32(request, RTA_OIF), &found);
	if (err)
		return err;
	struct route route = {
		.destination = { ip, ip_bits(ip) },
		.gateway = ip_equal(found.next_hop, ip) ? ip_any(ip_family(ip)) : found.next_hop,
		.interface = found.interface,
		.source = found.source,
	};
	reply_route(request, RTM_NEWROUTE, &route,
		    interface_owning(request->ns, ip) ? RTN_LOCAL : RTN_UNICAST, RTM_F_CLONED);
	return 0;
}

/* Whether it asks for nothing that the table lacks, such as several next hops or an MTU. */
static bool is_plain(const struct netlink_request *request, const struct rtmsg *message)
{
	struct reader attributes = request->body, value;
	for (int type; (type = netlink_next(&attributes, &value)) >= 0;)
		if (type != RTA_DST && type != RTA_GATEWAY && type != RTA_OIF && type != RTA_PRIORITY &&
		    type != RTA_PREFSRC && type != RTA_TABLE)
			return false;
	uint32_t table = find_u32(request, RTA_TABLE) ?: message->rtm_table;
	bool refuses = message->rtm_type >= RTN_BLACKHOLE && message->rtm_type <= RTN_PROHIBIT;
	return (!table || table == RT_TABLE_MAIN) && (refuses || message->rtm_type <= RTN_UNICAST) &&
	       !message->rtm_src_len && !message->rtm_tos;
}

/* An attribute that is absent leaves the "any" address. One of the wrong size or family is an error. */
static bool read_address(const struct netlink_request *request, uint16_t type, int family, ip_t *out)
{
	struct reader value;
	*out = ip_any(family);
	return !netlink_find(request->body, type, &value) ||
	       (netlink_find_ip(request, type, family, out) && ip_family(*out) == family);
}

static int read_route(struct netlink_request *request, struct rtmsg *message, struct route *out)
{
	if (!reader_copy(&request->body, message, sizeof *message))
		return -EINVAL;
	int family = message->rtm_family;
	if ((family != AF_INET && family != AF_INET6) || !is_plain(request, message))
		return -EOPNOTSUPP;
	*out = (struct route){ .destination.length = message->rtm_dst_len,
			       .metric = find_u32(request, RTA_PRIORITY),
			       .type = message->rtm_type > RTN_UNICAST ? message->rtm_type : 0,
			       .protocol = message->rtm_protocol ?: RTPROT_BOOT };
	if (!read_address(request, RTA_DST, family, &out->destination.address) ||
	    !read_address(request, RTA_GATEWAY, family, &out->gateway) ||
	    !read_address(request, RTA_PREFSRC, family, &out->source) ||
	    out->destination.length > ip_bits(out->destination.address))
		return -EINVAL;
	ip_t first = ip_prefix_first(out->destination);
	if (family == AF_INET && !ip_equal(first, out->destination.address))
		return -EINVAL;
	out->destination.address = first;
	int index = (int)find_u32(request, RTA_OIF);
	out->interface = interface_by_index(request->ns, index);
	return index && !out->interface ? -ENODEV : 0;
}

int netlink_change_route(struct netlink_request *request, bool add)
{
	struct rtmsg message;
	struct route route;
	int err = read_route(request, &message, &route);
	if (err)
		return err;
	if (!add)
		return route_delete(request->ns, &route);
	return route_insert(request->ns, &route, request->header.nlmsg_flags,
			    message.rtm_flags & RTNH_F_ONLINK);
}
