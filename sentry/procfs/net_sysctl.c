/* /proc/sys/net: the settings of the reader's network namespace. One that cannot be written shows what this
 * stack always does. */
#include "common/heap.h"
#include "net/interface.h"
#include "net/socket.h"
#include "sentry/procfs/procfs.h"

static struct net_settings *settings_of(const struct pseudo *p)
{
	return &((struct net_ns *)p->subject)->settings;
}

static int store_port_range(const struct pseudo *p, const char *text, size_t size)
{
	struct net_settings *settings = settings_of(p);
	int range[] = { settings->ephemeral_ports[0], settings->ephemeral_ports[1] };
	if (pseudo_parse_ints(text, 1, UINT16_MAX, range, ARRAY_SIZE(range)) || range[0] > range[1])
		return -EINVAL;
	memcpy(settings->ephemeral_ports, range, sizeof range);
	return 0;
}

static int show_congestion(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%s\n", settings_of(p)->tcp_reno ? "reno" : "cubic");
	return 0;
}

/* In pages. All buffers come from the kernel's heap, and stay small once that is half full. */
static int show_memory_limits(const struct pseudo *p, struct buffer *out)
{
	uint64_t pages = heap_quota.limit / PAGE_BYTES;
	buffer_printf(out, "%lu\t%lu\t%lu\n", pages / 2, pages / 2, pages);
	return 0;
}

static bool is_line(const char *text, const char *word)
{
	return strcspn(text, "\n") == strlen(word) && !strncmp(text, word, strlen(word));
}

static int store_congestion(const struct pseudo *p, const char *text, size_t size)
{
	if (!is_line(text, "reno") && !is_line(text, "cubic"))
		return -ENOENT;
	settings_of(p)->tcp_reno = is_line(text, "reno");
	return 0;
}

static int store_ipv6_disabled(const struct pseudo *p, const char *text, size_t size)
{
	long disabled;
	return pseudo_parse_long(text, 0, 1, &disabled) ?: interface_set_ipv6_disabled(p->subject, disabled);
}

static int store_ipv6_disabled_everywhere(const struct pseudo *p, const char *text, size_t size)
{
	struct net_ns *ns = p->subject;
	int *disabled = ns->settings.ipv6_disabled, err = pseudo_parse_ints(text, 0, 1, disabled, 1);
	if (err)
		return err;
	disabled[1] = disabled[0];
	list_for_each(interface, &ns->interfaces, struct interface, link)
		err = err ?: interface_set_ipv6_disabled(interface, *disabled);
	return err;
}

/* clang-format off */
#define SETTING(name, field, ...) PSEUDO_INT(name, struct net_ns, settings.field, __VA_ARGS__)
#define SWITCH(name, field) SETTING(name, field, 0, 1)
#define FIXED(name, value) PSEUDO_TEXT(name, #value "\n")
#define INTERFACES(nodes) \
	PSEUDO_DIR("lo", nodes, &loopback_scope), \
	PSEUDO_DIR("eth", nodes, &ethernet_scope, .advance = advance_ethernet)
#define FIXED_FOR_IPV6 \
	FIXED("accept_ra", 0), FIXED("accept_redirects", 0), FIXED("accept_source_route", 0), \
	FIXED("autoconf", 0), FIXED("forwarding", 0), FIXED("use_tempaddr", 0)
/* clang-format on */

static const struct pseudo_node core_nodes[] = {
	SETTING("rmem_default", receive_buffer_default, RECEIVE_BUFFER_MIN, INT_MAX),
	SETTING("rmem_max", receive_buffer_max, RECEIVE_BUFFER_MIN, INT_MAX),
	SETTING("somaxconn", backlog_max, 0, INT_MAX),
	SETTING("wmem_default", send_buffer_default, SEND_BUFFER_MIN, INT_MAX),
	SETTING("wmem_max", send_buffer_max, SEND_BUFFER_MIN, INT_MAX),
	FIXED("busy_poll", 0),
	FIXED("busy_read", 0),
	FIXED("default_qdisc", noqueue),
	FIXED("optmem_max", 131072),
	{ 0 },
};

static const struct pseudo_node ipv4_interface_nodes[] = {
	FIXED("accept_redirects", 0), FIXED("accept_source_route", 0), FIXED("forwarding", 0),
	FIXED("log_martians", 0),     FIXED("proxy_arp", 0),	       FIXED("route_localnet", 0),
	FIXED("rp_filter", 0),	      FIXED("send_redirects", 0),      { 0 },
};

static const struct pseudo_node ipv4_nodes[] = {
	PSEUDO_DIR("conf", PSEUDO_NODES(PSEUDO_DIR("all", ipv4_interface_nodes),
					PSEUDO_DIR("default", ipv4_interface_nodes),
					INTERFACES(ipv4_interface_nodes))),
	SWITCH("icmp_echo_ignore_all", ignore_echo),
	FIXED("icmp_echo_ignore_broadcasts", 1),
	FIXED("igmp_max_memberships", 64),
	FIXED("igmp_max_msf", 10),
	SETTING("ip_default_ttl", default_ttl, 1, UINT8_MAX),
	FIXED("ip_forward", 0),
	FIXED("ip_no_pmtu_disc", 0),
	PSEUDO_SETTING("ip_local_port_range", pseudo_show_int, store_port_range,
		       .arg = offsetof(struct net_ns, settings.ephemeral_ports), .count = 2),
	PSEUDO_TEXT("ip_local_reserved_ports", "\n"),
	SWITCH("ip_nonlocal_bind", bind_anywhere[0]),
	SETTING("ip_unprivileged_port_start", first_unprivileged_port, 0, UINT16_MAX),
	SETTING("ping_group_range", ping_groups, 0, INT_MAX, .count = 2),
	SWITCH("tcp_abort_on_overflow", tcp_abort_on_overflow),
	FIXED("tcp_allowed_congestion_control", reno cubic),
	FIXED("tcp_available_congestion_control", reno cubic),
	PSEUDO_SETTING("tcp_congestion_control", show_congestion, store_congestion),
	FIXED("tcp_autocorking", 0),
	PSEUDO_TEXT("tcp_available_ulp", "\n"),
	FIXED("tcp_ecn", 0),
	SETTING("tcp_fastopen", tcp_fast_open, 0, INT_MAX),
	SETTING("tcp_fin_timeout", tcp_fin_timeout_s, 0, INT16_MAX),
	SETTING("tcp_keepalive_intvl", keep_alive_interval_s, 1, INT16_MAX),
	SETTING("tcp_keepalive_probes", keep_alive_probes, 1, INT8_MAX),
	SETTING("tcp_keepalive_time", keep_alive_idle_s, 1, INT16_MAX),
	SETTING("tcp_max_syn_backlog", tcp_half_open_max, 1, INT_MAX),
	SETTING("tcp_max_tw_buckets", tcp_time_wait_max, 0, INT_MAX),
	SWITCH("tcp_moderate_rcvbuf", tcp_tunes_receive_buffer),
	FIXED("tcp_mtu_probing", 0),
	FIXED("tcp_no_metrics_save", 1),
	PSEUDO_FILE("tcp_mem", show_memory_limits),
	SETTING("tcp_notsent_lowat", tcp_unsent_low_water, 1, INT_MAX),
	SETTING("tcp_retries2", tcp_retries, 0, UINT8_MAX),
	SETTING("tcp_rmem", tcp_receive_buffer, 1, INT_MAX, .count = 3),
	SWITCH("tcp_sack", tcp_sack),
	FIXED("tcp_slow_start_after_idle", 0),
	SETTING("tcp_syn_retries", tcp_syn_retries, 1, INT8_MAX),
	SETTING("tcp_synack_retries", tcp_syn_ack_retries, 0, UINT8_MAX),
	SWITCH("tcp_syncookies", tcp_survives_floods),
	SETTING("tcp_timestamps", tcp_timestamps, 0, 1),
	FIXED("tcp_tw_reuse", 1),
	SWITCH("tcp_window_scaling", tcp_window_scaling),
	SETTING("tcp_wmem", tcp_send_buffer, 1, INT_MAX, .count = 3),
	PSEUDO_FILE("udp_mem", show_memory_limits),
	{ 0 },
};

static const struct pseudo_node ipv6_interface_nodes[] = {
	FIXED_FOR_IPV6,
	PSEUDO_SETTING("disable_ipv6", pseudo_show_int, store_ipv6_disabled,
		       .arg = offsetof(struct interface, ipv6_disabled)),
	PSEUDO_FILE("mtu", pseudo_show_int, .arg = offsetof(struct interface, mtu)),
	{ 0 },
};

static const struct pseudo_node ipv6_conf_nodes[] = {
	PSEUDO_DIR(
		"all",
		PSEUDO_NODES(FIXED_FOR_IPV6,
			     PSEUDO_SETTING("disable_ipv6", pseudo_show_int, store_ipv6_disabled_everywhere,
					    .arg = offsetof(struct net_ns, settings.ipv6_disabled)))),
	PSEUDO_DIR("default", PSEUDO_NODES(FIXED_FOR_IPV6, SWITCH("disable_ipv6", ipv6_disabled[1]))),
	INTERFACES(ipv6_interface_nodes),
	{ 0 },
};

static const struct pseudo_node ipv6_nodes[] = {
	SWITCH("bindv6only", bind_v6_only),
	PSEUDO_DIR("conf", ipv6_conf_nodes),
	SWITCH("ip_nonlocal_bind", bind_anywhere[1]),
	{ 0 },
};

const struct pseudo_node net_sysctl_nodes[] = {
	PSEUDO_DIR("core", core_nodes),
	PSEUDO_DIR("ipv4", ipv4_nodes),
	PSEUDO_DIR("ipv6", ipv6_nodes),
	PSEUDO_DIR("unix", PSEUDO_NODES(SETTING("max_dgram_qlen", unix_datagram_backlog, 0, INT_MAX))),
	{ 0 },
};
