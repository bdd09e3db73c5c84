/* Reads a namespace's interfaces, with their addresses, routes and fixed neighbours, for the sentry's own
 * network stack to take over. */
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "host/error.h"
#include "host/network/host_netlink.h"
#include "host/network/netns.h"

struct interfaces {
	struct netns *list;
	size_t count;
};

static bool find_value(struct reader attributes, uint16_t type, void *out, size_t size)
{
	struct reader value;
	return host_reply_find(attributes, type, &value) && reader_copy(&value, out, MIN(size, value.left));
}

/* Leaves the family's "any" address if there is none. */
static bool find_address(struct reader attributes, uint16_t type, int family, ip_t *out)
{
	struct reader value;
	*out = ip_any(family);
	return host_reply_find(attributes, type, &value) &&
	       ip_from_bytes(family, value.next, value.left, out);
}

static void take_link(struct reader body, void *context)
{
	struct interfaces *found = context;
	struct ifinfomsg link;
	if (!reader_copy(&body, &link, sizeof link) || link.ifi_type != ARPHRD_ETHER ||
	    !(link.ifi_flags & IFF_UP))
		return;
	struct netns *netns = APPEND(found->list, found->count);
	struct wire_config *config = &netns->config;
	netns->index = link.ifi_index;
	find_value(body, IFLA_IFNAME, config->name, sizeof config->name - 1);
	find_value(body, IFLA_ADDRESS, &config->hardware_address, sizeof config->hardware_address);
	find_value(body, IFLA_MTU, &config->mtu, sizeof config->mtu);
}

static void take_address(struct reader body, void *context)
{
	struct netns *netns = context;
	struct ifaddrmsg header;
	ip_t address;
	if (!reader_copy(&body, &header, sizeof header) || (int)header.ifa_index != netns->index ||
	    header.ifa_flags & IFA_F_DADFAILED)
		return;
	if (find_address(body, IFA_LOCAL, header.ifa_family, &address) ||
	    find_address(body, IFA_ADDRESS, header.ifa_family, &address))
		*APPEND(netns->config.addresses, netns->config.address_count) =
			(struct ip_prefix){ address, header.ifa_prefixlen };
}

static bool implied_by_an_address(const struct wire_config *config, const struct wire_route *route)
{
	for (size_t i = 0; i < config->address_count && ip_is_any(route->gateway); i++)
		if (config->addresses[i].length == route->destination.length &&
		    ip_prefix_contains(route->destination, config->addresses[i].address))
			return true;
	return false;
}

static void take_route(struct reader body, void *context)
{
	struct netns *netns = context;
	struct rtmsg header;
	struct reader unused;
	int index = 0;
	if (!reader_copy(&body, &header, sizeof header) || header.rtm_table != RT_TABLE_MAIN ||
	    header.rtm_type != RTN_UNICAST || (header.rtm_family != AF_INET && header.rtm_family != AF_INET6))
		return;
	if (host_reply_find(body, RTA_MULTIPATH, &unused) || host_reply_find(body, RTA_VIA, &unused) ||
	    header.rtm_src_len)
		error_set(
			"cannot take over a route with several gateways, one of another family, or a source; "
			"give it one plain gateway");
	struct wire_route route = { .destination.length = header.rtm_dst_len };
	find_value(body, RTA_OIF, &index, sizeof index);
	find_value(body, RTA_PRIORITY, &route.metric, sizeof route.metric);
	find_address(body, RTA_DST, header.rtm_family, &route.destination.address);
	find_address(body, RTA_GATEWAY, header.rtm_family, &route.gateway);
	if (index == netns->index && !implied_by_an_address(&netns->config, &route))
		*APPEND(netns->config.routes, netns->config.route_count) = route;
}

static void take_neighbour(struct reader body, void *context)
{
	struct netns *netns = context;
	struct ndmsg header;
	struct wire_neighbour found;
	if (reader_copy(&body, &header, sizeof header) && header.ndm_ifindex == netns->index &&
	    header.ndm_state & NUD_PERMANENT &&
	    find_address(body, NDA_DST, header.ndm_family, &found.address) &&
	    find_value(body, NDA_LLADDR, &found.hardware_address, sizeof found.hardware_address))
		*APPEND(netns->config.neighbours, netns->config.neighbour_count) = found;
}

static int dump(int socket, uint16_t type, void (*take)(struct reader body, void *context), void *context)
{
	struct host_request request = { 0 };
	host_request_begin(&request, type, NLM_F_DUMP, &(struct rtgenmsg){ AF_UNSPEC },
			   sizeof(struct rtgenmsg));
	return host_request_run(&request, socket, take, context);
}

int netns_read_interfaces(int socket, const char *path, struct netns **list, size_t *count)
{
	struct interfaces found = { 0 };
	int err = dump(socket, RTM_GETLINK, take_link, &found);
	for (size_t i = 0; i < found.count; i++) {
		err = err ?: dump(socket, RTM_GETADDR, take_address, &found.list[i]);
		err = err ?: dump(socket, RTM_GETROUTE, take_route, &found.list[i]);
		err = err ?: dump(socket, RTM_GETNEIGH, take_neighbour, &found.list[i]);
	}
	if (err)
		error_set("cannot read the settings of \"%s\": %s", path, strerror(-err));
	*list = found.list;
	*count = found.count;
	return error_status();
}

void netns_free_interfaces(struct netns *list, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		free(list[i].config.addresses);
		free(list[i].config.routes);
		free(list[i].config.neighbours);
	}
	free(list);
}
