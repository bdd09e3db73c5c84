/* Network namespaces in a snapshot: their settings, their loopback interface, and what the guest has done to
 * other interfaces and to routes. */
#include "net/namespace.h"

#include "net/interface.h"
#include "net/ip/route.h"
#include "net/snapshot/snapshot.h"

static void settings_fields(struct snapshot *s, struct net_settings *settings)
{
	SNAP_WITHIN(s, "backlog_max", settings->backlog_max, 0, INT_MAX);
	SNAP_WITHIN(s, "send_buffer_default", settings->send_buffer_default, 1, INT_MAX);
	SNAP_WITHIN(s, "receive_buffer_default", settings->receive_buffer_default, 1, INT_MAX);
	SNAP_WITHIN(s, "send_buffer_max", settings->send_buffer_max, 1, INT_MAX);
	SNAP_WITHIN(s, "receive_buffer_max", settings->receive_buffer_max, 1, INT_MAX);
	SNAP_WITHIN(s, "first_ephemeral_port", settings->ephemeral_ports[0], 1, UINT16_MAX);
	SNAP_WITHIN(s, "last_ephemeral_port", settings->ephemeral_ports[1], settings->ephemeral_ports[0],
		    UINT16_MAX);
	SNAP(s, "first_unprivileged_port", settings->first_unprivileged_port);
	SNAP_ABI(s, "ping_groups", settings->ping_groups);
	SNAP(s, "bind_v6_only", settings->bind_v6_only);
	SNAP(s, "default_ttl", settings->default_ttl);
	SNAP(s, "keep_alive_idle_s", settings->keep_alive_idle_s);
	SNAP(s, "keep_alive_interval_s", settings->keep_alive_interval_s);
	SNAP(s, "keep_alive_probes", settings->keep_alive_probes);
	SNAP(s, "unix_datagram_backlog", settings->unix_datagram_backlog);
	SNAP_ABI(s, "bind_anywhere", settings->bind_anywhere);
	SNAP(s, "ignore_echo", settings->ignore_echo);
	SNAP_ABI(s, "ipv6_disabled", settings->ipv6_disabled);
	SNAP_ABI(s, "tcp_receive_buffer", settings->tcp_receive_buffer);
	SNAP_ABI(s, "tcp_send_buffer", settings->tcp_send_buffer);
	SNAP(s, "tcp_tunes_receive_buffer", settings->tcp_tunes_receive_buffer);
	SNAP(s, "tcp_unsent_low_water", settings->tcp_unsent_low_water);
	SNAP(s, "tcp_syn_retries", settings->tcp_syn_retries);
	SNAP(s, "tcp_syn_ack_retries", settings->tcp_syn_ack_retries);
	SNAP(s, "tcp_retries", settings->tcp_retries);
	SNAP(s, "tcp_fin_timeout_s", settings->tcp_fin_timeout_s);
	SNAP(s, "tcp_half_open_max", settings->tcp_half_open_max);
	SNAP(s, "tcp_survives_floods", settings->tcp_survives_floods);
	SNAP(s, "tcp_abort_on_overflow", settings->tcp_abort_on_overflow);
	SNAP(s, "tcp_time_wait_max", settings->tcp_time_wait_max);
	SNAP(s, "tcp_sack", settings->tcp_sack);
	SNAP(s, "tcp_timestamps", settings->tcp_timestamps);
	SNAP(s, "tcp_window_scaling", settings->tcp_window_scaling);
	SNAP(s, "tcp_fast_open", settings->tcp_fast_open);
	SNAP(s, "tcp_reno", settings->tcp_reno);
}

/* A pair counts the two directions. */
static void ip_counter_fields(struct snapshot *s, struct ip_counters *counters)
{
	SNAP_ABI(s, "packets", counters->packets);
	SNAP_ABI(s, "bytes", counters->bytes);
	SNAP_ABI(s, "icmp", counters->icmp);
	SNAP_ABI(s, "unreachables", counters->unreachables);
	SNAP_ABI(s, "echo_requests", counters->echo_requests);
	SNAP_ABI(s, "echo_replies", counters->echo_replies);
	SNAP(s, "udp_received", counters->udp_received);
	SNAP(s, "udp_unwanted", counters->udp_unwanted);
	SNAP(s, "udp_overflows", counters->udp_overflows);
	SNAP(s, "udp_filtered", counters->udp_filtered);
	SNAP(s, "udp_sent", counters->udp_sent);
}

static void counter_fields(struct snapshot *s, struct net_counters *counters)
{
	SNAP_IF(s, "ipv4", true)
		ip_counter_fields(s, &counters->v4);
	SNAP_IF(s, "ipv6", true)
		ip_counter_fields(s, &counters->v6);
	SNAP_ABI(s, "tcp_segments", counters->tcp_segments);
	SNAP(s, "tcp_retransmissions", counters->tcp_retransmissions);
	SNAP(s, "tcp_resets_sent", counters->tcp_resets_sent);
	SNAP(s, "tcp_timeouts", counters->tcp_timeouts);
	SNAP(s, "tcp_listen_overflows", counters->tcp_listen_overflows);
	SNAP(s, "tcp_connects", counters->tcp_connects);
	SNAP(s, "tcp_passive_opens", counters->tcp_passive_opens);
	SNAP(s, "tcp_failed_connects", counters->tcp_failed_connects);
	SNAP(s, "tcp_resets", counters->tcp_resets);
}

static void traffic_fields(struct snapshot *s, struct interface_counters *counters)
{
	SNAP(s, "bytes", counters->bytes);
	SNAP(s, "packets", counters->packets);
	SNAP(s, "errors", counters->errors);
	SNAP(s, "drops", counters->drops);
}

static void prefix_fields(struct snapshot *s, struct ip_prefix *prefix)
{
	SNAP_ABI(s, "address", prefix->address);
	SNAP_WITHIN(s, "prefix_length", prefix->length, 0, ip_bits(prefix->address));
}

static void loopback_fields(struct snapshot *s, struct interface *loopback)
{
	SNAP(s, "flags", loopback->flags);
	SNAP_WITHIN(s, "mtu", loopback->mtu, ETH_MIN_MTU, ETH_MAX_MTU + 1);
	SNAP(s, "ipv6_disabled", loopback->ipv6_disabled);
	SNAP_WITHIN(s, "queue_length", loopback->queue_length, 0, INT_MAX);
	for (const struct interface_address *own;
	     s->loading && (own = list_first(&loopback->addresses, struct interface_address, link));)
		interface_remove_address(loopback, own->prefix.address);
	SNAP_LIST(s, "address", address, &loopback->addresses, struct interface_address, link) {
		struct ip_prefix prefix = address ? address->prefix : (struct ip_prefix){ 0 };
		prefix_fields(s, &prefix);
		if (s->loading)
			snapshot_try(s, interface_add_address(loopback, prefix), "give loopback an address");
	}
}

static bool guest_has_changed(const struct interface *interface)
{
	list_for_each(address, &interface->addresses, struct interface_address, link)
		if (!address->is_given)
			return true;
	return !(interface->flags & IFF_UP) || interface->mtu != interface->given_mtu;
}

static void change_fields(struct snapshot *s, struct interface *interface)
{
	bool up = snap_flag(s, "up", interface->flags & IFF_UP);
	int mtu = (int)snap_up_to(s, "mtu", interface->mtu == interface->given_mtu ? 0 : interface->mtu,
				  INT_MAX);
	if (s->loading)
		snapshot_try(s,
			     interface_set_up(interface, up)
				     ?: interface_set_mtu(interface, mtu ?: interface->mtu),
			     "set up an interface as the guest had");
	SNAP_LIST(s, "address", address, &interface->addresses, struct interface_address, link) {
		SNAP_IF(s, "added", !address->is_given) {
			struct ip_prefix prefix = address ? address->prefix : (struct ip_prefix){ 0 };
			prefix_fields(s, &prefix);
			int err = s->loading ? interface_add_address(interface, prefix) : 0;
			snapshot_try(s, err == -EEXIST ? 0 : err, "add an address that the guest had added");
		}
	}
}

/* A restore has interfaces of its own, and applies the guest's changes to those of the same names. */
static void interface_fields(struct snapshot *s, struct net_ns *ns, struct interface *interface)
{
	if (!s->loading && interface->has_lost_setup)
		snapshot_fail(s, "a snapshot cannot hold %s without an address or a route that it was given",
			      interface->name);
	const char *name = snap_text(s, "name", &interface->name[0]);
	interface = interface ?: interface_by_name(ns, name);
	bool ipv6_disabled = snap_flag(s, "ipv6_disabled", interface->ipv6_disabled);
	if (s->loading && interface && ipv6_disabled)
		interface_set_ipv6_disabled(interface, true);
	SNAP_IF(s, "shown", true) {
		uint32_t flags = snap_up_to(s, "flags", interface->flags, UINT32_MAX);
		int queue_length = (int)snap_up_to(s, "queue_length", interface->queue_length, INT_MAX);
		if (s->loading && interface) {
			interface_change_flags(interface, flags, ~IFF_UP);
			interface_set_queue_length(interface, queue_length);
		}
	}
	SNAP_IF(s, "changed", guest_has_changed(interface)) {
		if (interface)
			change_fields(s, interface);
		else
			snapshot_fail(s, "its guest has set up %s, and this sandbox has no such interface",
				      name);
	}
}

struct interface *snapshot_interface(struct snapshot *s, struct net_ns *ns, const struct interface *interface)
{
	return interface_by_index(ns,
				  (int)snap_up_to(s, "interface", interface ? interface->index : 0, INT_MAX));
}

static void route_fields(struct snapshot *s, struct net_ns *ns, struct route route)
{
	prefix_fields(s, &route.destination);
	SNAP_ABI(s, "gateway", route.gateway);
	SNAP_ABI(s, "source", route.source);
	route.interface = snapshot_interface(s, ns, route.interface);
	SNAP(s, "metric", route.metric);
	SNAP(s, "type", route.type);
	SNAP(s, "protocol", route.protocol);
	if (s->loading)
		snapshot_try(s, route.interface ? route_add(&route) : -ENODEV,
			     "add a route that the guest had added");
}

static void *create_net_ns(struct snapshot *s, void *object)
{
	struct net_ns *ns = object;
	struct user_ns *owner = snap_need(s, "owner", user_ns, ns->owner);
	ns = ns ?: snapshot_made(s, net_ns_new(owner));
	SNAP(s, "id", ns->id);
	SNAP_IF(s, "loopback", true)
		loopback_fields(s, ns->loopback);
	SNAP_IF(s, "settings", true)
		settings_fields(s, &ns->settings);
	SNAP_EACH(s, "interface", struct interface, other, list_next(&ns->interfaces, ns->loopback, link),
		  list_next(&ns->interfaces, other, link))
		interface_fields(s, ns, other); /* loopback is the first in the list */
	SNAP_LIST(s, "route", route, &ns->routes, struct route, link) {
		SNAP_IF(s, "added", route->protocol)
			route_fields(s, ns, route ? *route : (struct route){ 0 });
	}
	return ns;
}

/* Making the sockets again may have counted as traffic, so this comes last. */
static void finish_net_ns(struct snapshot *s, void *object)
{
	struct net_ns *ns = object;
	SNAP(s, "fast_open_cookie", ns->fast_open_cookies[0]);
	SNAP(s, "fast_open_cookie6", ns->fast_open_cookies[1]);
	SNAP_IF(s, "counters", true)
		counter_fields(s, &ns->counters);
	SNAP_IF(s, "loopback_received", true)
		traffic_fields(s, &ns->loopback->received);
	SNAP_IF(s, "loopback_sent", true)
		traffic_fields(s, &ns->loopback->sent);
}

SNAPSHOT_KIND(net_ns, .create = create_net_ns, .finish = finish_net_ns);
