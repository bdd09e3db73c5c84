/* Network namespaces. Each has a loopback interface, and costs a few small allocations. */
#pragma once

#include "base/cred.h"
#include "common/address.h"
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
	int bind_anywhere[2]; /* in IPv4 and in IPv6, as if every socket had IP_FREEBIND */
	int ignore_echo;
	int ipv6_disabled[2]; /* what was last written for all interfaces; and the state of new ones */

	int tcp_receive_buffer[3], tcp_send_buffer[3]; /* the least, the first and the greatest size */
	int tcp_tunes_receive_buffer, tcp_unsent_low_water;
	int tcp_syn_retries, tcp_syn_ack_retries, tcp_retries, tcp_fin_timeout_s;
	int tcp_half_open_max, tcp_survives_floods, tcp_abort_on_overflow;
	int tcp_time_wait_max;
	int tcp_sack, tcp_timestamps, tcp_window_scaling, tcp_fast_open;
	int tcp_reno; /* and not CUBIC */
};

enum traffic_direction { INBOUND, OUTBOUND };

/* Of one IP family. Each array is indexed by enum traffic_direction. */
struct ip_counters {
	uint64_t packets[2], bytes[2];
	uint64_t icmp[2], unreachables[2], echo_requests[2], echo_replies[2];
	uint64_t udp_received, udp_unwanted, udp_overflows, udp_filtered, udp_sent;
};

/* What /proc/net/snmp and netstat show. */
struct net_counters {
	struct ip_counters v4, v6;
	uint64_t tcp_segments[2], tcp_retransmissions, tcp_resets_sent, tcp_timeouts, tcp_listen_overflows;
	uint64_t tcp_connects, tcp_passive_opens, tcp_failed_connects, tcp_resets;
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
	size_t route_count;
	bool mirrored;	       /* the launcher is told of its TCP listeners */
	struct broker *broker; /* NULL unless the launcher serves it */

	size_t socket_count;
	struct tree tcp_ports, udp_ports, icmp_ports; /* of struct inet_socket */
	uint32_t port_cursor;
	bool fast_open_cookies[2]; /* it has given itself one, for IPv4 and for IPv6 */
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

static inline struct ip_counters *net_ip_counters(struct net_ns *ns, ip_t address)
{
	return ip_is_v4(address) ? &ns->counters.v4 : &ns->counters.v6;
}

/* Counts an IP packet to or from `peer`, with `size` bytes after its header. Where data moves with no
 * packets, as on loopback, each move counts as one. The second is for an ICMP message, and does not count its
 * packet. */
void net_count_packet(struct net_ns *ns, enum traffic_direction direction, ip_t peer, int protocol,
		      size_t size);
void net_count_icmp(struct net_ns *ns, enum traffic_direction direction, ip_t peer, uint8_t type);

static inline bool net_ns_admin(const struct net_ns *ns, const struct cred *cred)
{
	return capable_in(cred, ns->owner, CAP_NET_ADMIN);
}
