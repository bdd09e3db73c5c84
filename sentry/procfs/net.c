/* /proc/net: the sockets and routes of a namespace. Their subject is a struct net_ns. */
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>

#include "net/ip/multicast.h"
#include "net/netlink/netlink.h"
#include "net/tcp/tcp.h"
#include "net/udp/udp.h"
#include "net/unix/unix.h"
#include "sentry/procfs/procfs.h"

enum {
	ROUTE_UP = 1,
	ROUTE_GATEWAY = 2,
	ROUTE_HOST = 4,
	ROUTE_REJECT = 0x200,
	UNIX_ACCEPTS = 0x10000,
	UNIX_UNCONNECTED = 1,
	UNIX_CONNECTED = 3
};
#define ROUTE_NO_NEXT_HOP 0x00200000U
#define ROUTE_LOCAL 0x80000000U
enum { SCOPE_HOST = 0x10, SCOPE_LINK = 0x20, ADDRESS_PERMANENT = 0x80 };

/* Linux prints an address as the 32-bit words that it is stored in. */
static void print_endpoint(int family, struct endpoint endpoint, struct buffer *out)
{
	for (size_t i = family == AF_INET ? 3 : 0; i < ARRAY_SIZE(endpoint.address.s6_addr32); i++)
		buffer_printf(out, "%08X", endpoint.address.s6_addr32[i]);
	buffer_printf(out, ":%04X ", endpoint.port);
}

static void print_inet_socket(const struct pseudo *p, const struct inet_socket *inet, struct buffer *out)
{
	const struct socket *s = &inet->socket;
	struct socket_queues queues = socket_queues(s);
	print_endpoint(s->family, inet->local, out);
	print_endpoint(s->family, inet->remote, out);
	buffer_printf(out, "%02X %08zX:%08zX 00:00000000 00000000 %5u %8d %lu %d %016d ", s->state,
		      s->state == TCP_LISTEN ? 0 : queues.sending, queues.received,
		      uid_to_guest(p->opener, s->uid), 0, socket_inode_number(s), s->refs, 0);
	if (s->type == SOCK_STREAM)
		buffer_printf(out, "20 0 0 10 -1\n");
	else
		buffer_printf(out, "%lu\n", udp_of(s)->received.drops);
}

/* `arg` is the offset of a table of ports, and `count` the family. */
static int show_inet_sockets(const struct pseudo *p, struct buffer *out)
{
	const struct tree *ports = (const struct tree *)((const char *)p->subject + p->node->arg);
	bool v4 = p->node->count == AF_INET, tcp = p->node->arg == offsetof(struct net_ns, tcp_ports);
	buffer_printf(out,
		      "  sl  %-*s %-*s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode%s\n",
		      v4 ? 13 : 37, "local_address", v4 ? 13 : 37, v4 ? "rem_address" : "remote_address",
		      tcp ? "" : " ref pointer drops");
	int slot = 0;
	tree_for_each(inet, ports, struct inet_socket, node) {
		if (inet->socket.family != p->node->count || (tcp && inet->socket.state == TCP_CLOSE))
			continue;
		buffer_printf(out, "%4d: ", slot++);
		print_inet_socket(p, inet, out);
	}
	return 0;
}

static void print_unix_name(const struct socket_address *name, struct buffer *out)
{
	const char *path = name->bytes + sizeof name->family;
	if (*path) {
		buffer_printf(out, " %s", path);
	} else if (name->size) {
		buffer_printf(out, " ");
		for (size_t i = 0; i < name->size - sizeof name->family; i++)
			buffer_printf(out, "%c", path[i] ?: '@');
	}
}

static int show_unix_sockets(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	buffer_printf(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
	list_for_each(u, &ns->unix_sockets, struct unix_socket, link) {
		const struct socket *s = &u->socket;
		buffer_printf(out, "%016d: %08X %08X %08X %04X %02X %5lu", 0, s->refs + 1, 0,
			      s->state == TCP_LISTEN ? UNIX_ACCEPTS : 0, s->type,
			      u->peer ? UNIX_CONNECTED : UNIX_UNCONNECTED, socket_inode_number(s));
		print_unix_name(&u->name, out);
		buffer_printf(out, "\n");
	}
	return 0;
}

static int show_netlink_sockets(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	buffer_printf(
		out,
		"sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    Drops    Inode\n");
	list_for_each(netlink, &ns->netlink_sockets, struct netlink_socket, link)
		buffer_printf(out, "%016d %-3d %-10u %08x %-8zu %-8d %-5d %-8d %-8lu %-8lu\n", 0,
			      netlink->socket.protocol, netlink->port, netlink->groups, netlink->replies.cost,
			      0, 0, netlink->socket.refs + 1, netlink->replies.drops,
			      socket_inode_number(&netlink->socket));
	return 0;
}

static size_t count_sockets(const struct tree *ports, int family)
{
	size_t count = 0;
	tree_for_each(inet, ports, struct inet_socket, node)
		count += inet->socket.family == family;
	return count;
}

/* `arg` is the family. */
static int show_socket_counts(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	size_t tcp = count_sockets(&ns->tcp_ports, p->node->arg),
	       udp = count_sockets(&ns->udp_ports, p->node->arg);
	if (p->node->arg == AF_INET6)
		buffer_printf(out, "TCP6: inuse %zu\nUDP6: inuse %zu\nRAW6: inuse 0\n", tcp, udp);
	else
		buffer_printf(out,
			      "sockets: used %zu\nTCP: inuse %zu orphan 0 tw 0 alloc %zu mem 0\nUDP: inuse "
			      "%zu mem 0\nRAW: inuse 0\n",
			      ns->socket_count, tcp, tcp + count_sockets(&ns->tcp_ports, AF_INET6), udp);
	return 0;
}

static int show_devices(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	buffer_printf(out, "Inter-|   Receive                                                |  Transmit\n"
			   " face |bytes    packets errs drop fifo frame compressed multicast|"
			   "bytes    packets errs drop fifo colls carrier compressed\n");
	list_for_each(interface, &ns->interfaces, struct interface, link) {
		const struct interface_counters *in = &interface->received, *sent = &interface->sent;
		buffer_printf(out, "%6s: %7lu %7lu %4lu %4lu    0     0          0         0 ",
			      interface->name, in->bytes, in->packets, in->errors, in->drops);
		buffer_printf(out, "%8lu %7lu %4lu %4lu    0     0       0          0\n", sent->bytes,
			      sent->packets, sent->errors, sent->drops);
	}
	return 0;
}

static void format_v4(ip_t address, char text[INET_ADDRSTRLEN])
{
	const uint8_t *bytes = ip_bytes(&address);
	snprintf(text, INET_ADDRSTRLEN, "%u.%u.%u.%u", bytes[0], bytes[1], bytes[2], bytes[3]);
}

static void print_neighbour(const struct interface *interface, ip_t address, const uint8_t *hardware,
			    void *out)
{
	if (!ip_is_v4(address))
		return;
	char text[INET_ADDRSTRLEN];
	format_v4(address, text);
	buffer_printf(out, "%-16s 0x1         0x2         %02x:%02x:%02x:%02x:%02x:%02x     *        %s\n",
		      text, hardware[0], hardware[1], hardware[2], hardware[3], hardware[4], hardware[5],
		      interface->name);
}

static int show_neighbours(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	buffer_printf(out,
		      "IP address       HW type     Flags       HW address            Mask     Device\n");
	list_for_each(interface, &ns->interfaces, struct interface, link)
		if (interface->ops->visit_neighbours)
			interface->ops->visit_neighbours(interface, print_neighbour, out);
	return 0;
}

static void print_v6(ip_t address, struct buffer *out)
{
	for (size_t i = 0; i < sizeof address; i++)
		buffer_printf(out, "%02x", address.s6_addr[i]);
}

static int show_v6_addresses(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	list_for_each(interface, &ns->interfaces, struct interface, link) {
		list_for_each(address, &interface->addresses, struct interface_address, link) {
			ip_t ip = address->prefix.address;
			if (ip_is_v4(ip))
				continue;
			print_v6(ip, out);
			buffer_printf(out, " %02x %02x %02x %02x %8s\n", interface->index,
				      address->prefix.length,
				      ip_is_loopback(ip)   ? SCOPE_HOST
				      : ip_needs_scope(ip) ? SCOPE_LINK
							   : 0,
				      ADDRESS_PERMANENT, interface->name);
		}
	}
	return 0;
}

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(ip_t));
}

static void print_groups(const struct interface *interface, int family, struct buffer *out)
{
	AUTO_BUFFER list = { 0 };
	tree_for_each(inet, &interface->ns->udp_ports, struct inet_socket, node)
		inet_list_groups(inet, interface, &list);
	const ip_t everyone = all_hosts_group(family);
	if (interface->flags & IFF_UP)
		buffer_append(&list, &everyone, sizeof everyone);
	const ip_t *groups = (const ip_t *)list.data;
	size_t count = list.size / sizeof *groups;
	out->failed |= list.failed;
	if (count)
		qsort(list.data, count, sizeof *groups, compare_addresses);
	for (size_t i = 0, users = 1; i < count; i++, users++) {
		if (i + 1 < count && ip_equal(groups[i], groups[i + 1]))
			continue;
		if (family == AF_INET && ip_is_v4(groups[i])) {
			buffer_printf(out, "\t\t\t\t%08X %5zu 0:00000000\t\t0\n", ip_to_v4(groups[i]), users);
		} else if (family == ip_family(groups[i])) {
			buffer_printf(out, "%-4d %-15s ", interface->index, interface->name);
			print_v6(groups[i], out);
			buffer_printf(out, " %5zu 00000004 0\n", users);
		}
		users = 0;
	}
}

/* The group of all hosts, and those that bound UDP sockets have joined. `arg` is the family. */
static int show_groups(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	if (p->node->arg == AF_INET)
		buffer_printf(out, "Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter\n");
	list_for_each(interface, &ns->interfaces, struct interface, link) {
		AUTO_BUFFER lines = { 0 };
		print_groups(interface, (int)p->node->arg, &lines);
		size_t count = 0;
		for (size_t i = 0; i < lines.size; i++)
			count += lines.data[i] == '\n';
		if (count && p->node->arg == AF_INET)
			buffer_printf(out, "%d\t%-10s: %5zu      V3\n", interface->index, interface->name,
				      count);
		buffer_append(out, lines.data, lines.size);
		out->failed |= lines.failed;
	}
	return 0;
}

static int route_flags(const struct route *route)
{
	bool one_host = ip_is_v4(route->destination.address) && route->destination.length == IPV4_BITS;
	if (route->type == RTN_LOCAL)
		return (int)(ROUTE_UP | ROUTE_NO_NEXT_HOP | ROUTE_LOCAL);
	return ROUTE_UP | (ip_is_any(route->gateway) ? 0 : ROUTE_GATEWAY) | (one_host ? ROUTE_HOST : 0) |
	       (route->type ? ROUTE_REJECT : 0);
}

static void print_v4_route(const struct route *route, void *out)
{
	if (ip_is_v4(route->destination.address))
		buffer_printf(out, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t0\t0\t0\n", route->interface->name,
			      ip_to_v4(route->destination.address), ip_to_v4(route->gateway),
			      route_flags(route), route->metric, ip_prefix_netmask(route->destination));
}

static void print_v6_route(const struct route *route, void *out)
{
	if (ip_is_v4(route->destination.address))
		return;
	print_v6(route->destination.address, out);
	buffer_printf(out, " %02x %032d 00 ", route->destination.length, 0);
	print_v6(route->gateway, out);
	buffer_printf(out, " %08x 00000001 00000000 %08x %8s\n", route->metric, route_flags(route),
		      route->interface->name);
}

/* `arg` is the family. */
static int show_routes(const struct pseudo *p, struct buffer *out)
{
	if (p->node->arg == AF_INET)
		buffer_printf(out, "Iface\tDestination\tGateway "
				   "\tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n");
	routes_visit(p->subject, p->node->arg == AF_INET ? print_v4_route : print_v6_route, out);
	if (p->node->arg == AF_INET6)
		routes_visit_local(p->subject, print_v6_route, out);
	return 0;
}

static void print_trie_leaf(const struct route *route, void *out)
{
	char text[INET_ADDRSTRLEN];
	ip_t address = route->destination.address;
	if (!ip_is_v4(address) || route->type > RTN_BROADCAST)
		return;
	const char *kind = ip_is_any(route->gateway) ? "link UNICAST" : "universe UNICAST";
	if (route->type)
		kind = route->type == RTN_LOCAL ? "host LOCAL" : "link BROADCAST";
	format_v4(address, text);
	buffer_printf(out, "     |-- %s\n        /%d %s\n", text, route->destination.length, kind);
}

/* Scripts find their own addresses here. The table is a list, so it is shown as one node's leaves. */
static int show_route_trie(const struct pseudo *p, struct buffer *out)
{
	static const char *const tables[] = { "Main", "Local" };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		buffer_printf(out, "%s:\n  +-- 0.0.0.0/0 0 0 0\n", tables[i]);
		routes_visit(p->subject, print_trie_leaf, out);
		routes_visit_local(p->subject, print_trie_leaf, out);
	}
	return 0;
}

static int show_protocols(const struct pseudo *p, struct buffer *out)
{
	const struct net_ns *ns = p->subject;
	size_t streams = 0, others = 0;
	list_for_each(u, &ns->unix_sockets, struct unix_socket, link)
		*(u->socket.type == SOCK_STREAM ? &streams : &others) += 1;
	const struct {
		const char *name;
		size_t size, count;
	} rows[] = {
		{ "UDPv6", sizeof(struct udp_socket), count_sockets(&ns->udp_ports, AF_INET6) },
		{ "TCPv6", sizeof(struct tcp_socket), count_sockets(&ns->tcp_ports, AF_INET6) },
		{ "UNIX-STREAM", sizeof(struct unix_socket), streams },
		{ "UNIX", sizeof(struct unix_socket), others },
		{ "UDP", sizeof(struct udp_socket), count_sockets(&ns->udp_ports, AF_INET) },
		{ "TCP", sizeof(struct tcp_socket), count_sockets(&ns->tcp_ports, AF_INET) },
	};
	buffer_printf(out, "protocol  size sockets  memory press maxhdr  slab module    "
			   " cl co di ac io in de sh ss gs se re bi br ha uh gp em\n");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) /* the last columns are about Linux's own functions */
		buffer_printf(out,
			      "%-9s %4zu %6zu      -1   NI       0   no   kernel     "
			      " n  n  n  n  n  n  n  n  n  n  n  n  n  n  n  n  n  n\n",
			      rows[i].name, rows[i].size, rows[i].count);
	return 0;
}

/* clang-format off */
#define SOCKETS(name, table, family) \
	PSEUDO_FILE(name, show_inet_sockets, .arg = offsetof(struct net_ns, table), .count = (family))
/* clang-format on */

#define RAW_HEADING \
	"  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"

const struct pseudo_node net_nodes[] = {
	PSEUDO_FILE("dev", show_devices),
	PSEUDO_FILE("fib_trie", show_route_trie),
	PSEUDO_FILE("protocols", show_protocols),
	PSEUDO_TEXT("anycast6", ""),
	PSEUDO_TEXT("psched", "000003e8 00000040 000f4240 3b9aca00\n"), /* the units of tc's times */
	SOCKETS("icmp", icmp_ports, AF_INET),
	SOCKETS("icmp6", icmp_ports, AF_INET6),
	PSEUDO_FILE("if_inet6", show_v6_addresses),
	PSEUDO_FILE("igmp", show_groups, .arg = AF_INET),
	PSEUDO_FILE("igmp6", show_groups, .arg = AF_INET6),
	PSEUDO_FILE("ipv6_route", show_routes, .arg = AF_INET6),
	PSEUDO_FILE("netlink", show_netlink_sockets),
	PSEUDO_TEXT("raw", RAW_HEADING),
	PSEUDO_TEXT("raw6", RAW_HEADING),
	PSEUDO_FILE("route", show_routes, .arg = AF_INET),
	PSEUDO_FILE("netstat", netstat_show),
	PSEUDO_FILE("snmp", snmp_show),
	PSEUDO_FILE("snmp6", snmp6_show),
	PSEUDO_FILE("softnet_stat", softnet_show),
	PSEUDO_TEXT("packet", "sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n"),
	PSEUDO_TEXT("udplite", RAW_HEADING),
	PSEUDO_TEXT("udplite6", RAW_HEADING),
	PSEUDO_TEXT("dev_mcast", ""),
	PSEUDO_FILE("arp", show_neighbours),
	PSEUDO_FILE("sockstat", show_socket_counts, .arg = AF_INET),
	PSEUDO_FILE("sockstat6", show_socket_counts, .arg = AF_INET6),
	SOCKETS("tcp", tcp_ports, AF_INET),
	SOCKETS("tcp6", tcp_ports, AF_INET6),
	SOCKETS("udp", udp_ports, AF_INET),
	SOCKETS("udp6", udp_ports, AF_INET6),
	PSEUDO_FILE("unix", show_unix_sockets),
	{ 0 },
};
