/* Network namespaces. Each has a loopback interface, and costs a few small allocations. */
#pragma once

#include "base/cred.h"
#include "common/list.h"
#include "common/tree.h"

/* What /proc/sys/net shows and changes. */
struct net_settings {
	int backlog_max;
	int send_buffer_default, receive_buffer_default;
	int send_buffer_max, receive_buffer_max;
	int ephemeral_ports[2]; /* the first and the last */
	int first_unprivileged_port;
	int ping_groups[2]; /* likewise */
	int bind_v6_only;
	int default_ttl;
	int keep_alive_idle_s, keep_alive_interval_s, keep_alive_probes;
	int unix_datagram_backlog;
};

/* What /proc/net/snmp shows. */
struct net_counters {
	uint64_t tcp_connects, tcp_passive_opens, tcp_failed_connects, tcp_resets;
	uint64_t udp_received, udp_unwanted, udp_overflows, udp_sent;
};

struct net_ns {
	int refs;
	uint64_t id;
	struct user_ns *owner;
	struct net_settings settings;
	struct net_counters counters;

	struct list interfaces;
	struct interface *loopback;
	struct list routes;
	bool mirrored;	       /* the launcher is told of its TCP listeners */
	struct broker *broker; /* NULL unless the launcher serves it */

	size_t socket_count;
	struct tree tcp_ports, udp_ports, icmp_ports; /* of struct inet_socket */
	uint32_t port_cursor;
	struct list unix_sockets;
	struct tree unix_names; /* the abstract ones */
	struct list netlink_sockets;
};

/* As in Linux, its loopback interface starts down. NULL means ENOMEM. */
struct net_ns *net_ns_new(struct user_ns *owner);
struct net_ns *net_ns_get(struct net_ns *ns);
void net_ns_put(struct net_ns *ns);

/* Brings the loopback interface up, with its addresses. Returns 0 or -ENOMEM. */
int net_ns_start_loopback(struct net_ns *ns);

static inline bool net_ns_admin(const struct net_ns *ns, const struct cred *cred)
{
	return capable_in(cred, ns->owner, CAP_NET_ADMIN);
}
