/* Creates and frees network namespaces, with their default settings and their loopback interface. */
#include "net/namespace.h"

#include <limits.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#include "base/core.h"
#include "common/heap.h"
#include "net/link/loopback.h"

static const struct net_settings default_settings = {
	.backlog_max = 4096,
	.send_buffer_default = 212992,
	.receive_buffer_default = 212992,
	.send_buffer_max = 4 << 20,
	.receive_buffer_max = 4 << 20,
	.ephemeral_ports = { 32768, 60999 },
	.first_unprivileged_port = 1024,
	.ping_groups = { 0, INT_MAX },
	.default_ttl = 64,
	.keep_alive_idle_s = 7200,
	.keep_alive_interval_s = 75,
	.keep_alive_probes = 9,
	.unix_datagram_backlog = 512,
	.tcp_receive_buffer = { 4096, 131072, 4 << 20 },
	.tcp_send_buffer = { 4096, 16384, 4 << 20 },
	.tcp_tunes_receive_buffer = true,
	.tcp_unsent_low_water = INT_MAX,
	.tcp_syn_retries = 6,
	.tcp_syn_ack_retries = 5,
	.tcp_retries = 15, /* about 15 minutes */
	.tcp_fin_timeout_s = 60,
	.tcp_half_open_max = 4096,
	.tcp_survives_floods = true,
	.tcp_time_wait_max = 16384,
	.tcp_sack = true,
	.tcp_timestamps = true,
	.tcp_window_scaling = true,
	.tcp_fast_open = 1,
};

struct net_ns *net_ns_new(struct user_ns *owner)
{
	AUTO_FREE struct net_ns *ns = kalloc(sizeof *ns);
	if (!ns || !(ns->loopback = loopback_new(ns)))
		return NULL;
	ns->refs = 1;
	ns->id = unique_id();
	ns->owner = user_ns_get(owner);
	ns->settings = default_settings;
	return steal(ns);
}

struct net_ns *net_ns_get(struct net_ns *ns)
{
	ns->refs++;
	return ns;
}

void net_ns_put(struct net_ns *ns)
{
	if (!ns || --ns->refs)
		return;
	list_for_each_safe(interface, &ns->interfaces, struct interface, link)
		interface_free(interface);
	user_ns_put(ns->owner);
	kfree(ns);
}

int net_ns_start_loopback(struct net_ns *ns)
{
	return interface_set_up(ns->loopback, true);
}

void net_count_packet(struct net_ns *ns, enum traffic_direction direction, ip_t peer, int protocol,
		      size_t size)
{
	struct ip_counters *counters = net_ip_counters(ns, peer);
	counters->packets[direction]++;
	counters->bytes[direction] += size + (ip_is_v4(peer) ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
	ns->counters.tcp_segments[direction] += protocol == IPPROTO_TCP;
}

void net_count_icmp(struct net_ns *ns, enum traffic_direction direction, ip_t peer, uint8_t type)
{
	struct ip_counters *counters = net_ip_counters(ns, peer);
	bool v4 = ip_is_v4(peer);
	counters->icmp[direction]++;
	counters->unreachables[direction] += type == (v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH);
	counters->echo_requests[direction] += type == (v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
	counters->echo_replies[direction] += type == (v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY);
}
