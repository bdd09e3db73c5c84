/* What the sockets of every family save, and those of IP. */
#include "base/bpf.h"
#include "net/ip/ports.h"
#include "net/snapshot/snapshot.h"

void socket_snapshot_identity(struct snapshot *s, const struct socket *socket, struct socket *out)
{
	out->ns = snap_need(s, "net_ns", net_ns, socket->ns);
	out->family = (int)snap_up_to(s, "family", socket->family, AF_MAX);
	out->type = (int)snap_up_to(s, "socket_type", socket->type, SOCK_PACKET);
	out->protocol = (int)snap_up_to(s, "protocol", socket->protocol, IPPROTO_MAX);
}

static void option_fields(struct snapshot *s, struct socket_options *options)
{
	SNAP_WITHIN(s, "send_buffer", options->send_buffer, 1, INT_MAX);
	SNAP_WITHIN(s, "receive_buffer", options->receive_buffer, 1, INT_MAX);
	SNAP(s, "send_buffer_fixed", options->send_buffer_fixed);
	SNAP(s, "receive_buffer_fixed", options->receive_buffer_fixed);
	SNAP_WITHIN(s, "send_timeout_ns", options->send_timeout_ns, 0, FOREVER);
	SNAP_WITHIN(s, "receive_timeout_ns", options->receive_timeout_ns, 0, FOREVER);
	SNAP_ABI(s, "linger", options->linger);
	SNAP(s, "reuse_address", options->reuse_address);
	SNAP(s, "reuse_port", options->reuse_port);
	SNAP(s, "keep_alive", options->keep_alive);
	SNAP(s, "broadcast", options->broadcast);
	SNAP(s, "oob_inline", options->oob_inline);
	SNAP(s, "pass_credentials", options->pass_credentials);
	SNAP_WITHIN(s, "low_water", options->low_water, 1, INT_MAX);
	SNAP(s, "peek_offset", options->peek_offset);
	SNAP(s, "timestamp", options->timestamp);
	SNAP(s, "timestamping", options->timestamping);
	SNAP(s, "timestamping_new", options->timestamping_new);
	SNAP(s, "zero_copy", options->zero_copy);
	SNAP(s, "errors_are_urgent", options->errors_are_urgent);
	SNAP(s, "pass_pidfd", options->pass_pidfd);
	SNAP(s, "pass_label", options->pass_label);
	SNAP(s, "filter_locked", options->filter_locked);
	SNAP(s, "count_drops", options->count_drops);
	SNAP(s, "device", options->device);
	SNAP(s, "dont_route", options->dont_route);
	SNAP(s, "debug", options->debug);
	SNAP(s, "no_check", options->no_check);
	SNAP(s, "priority", options->priority);
	SNAP(s, "mark", options->mark);
	SNAP(s, "busy_poll", options->busy_poll);
	SNAP(s, "incoming_cpu", options->incoming_cpu);
}

static void program_field(struct snapshot *s, const char *name, struct buffer *code)
{
	snapshot_buffer(s, name, code);
	size_t length = code->size / sizeof(struct sock_filter);
	snap_check(s, !code->size || bpf_valid_for_packets((const void *)code->data, length), name);
}

void socket_snapshot_fields(struct snapshot *s, struct socket *socket, const struct socket *identity)
{
	socket->family = identity->family;
	socket->type = identity->type;
	socket->protocol = identity->protocol;
	SNAP(s, "cookie", socket->cookie);
	SNAP(s, "uid", socket->uid);
	SNAP_WITHIN(s, "state", socket->state, TCP_ESTABLISHED, TCP_CLOSING);
	SNAP_WITHIN(s, "shutdown", socket->shutdown, 0, SHUT_BOTH);
	SNAP_WITHIN(s, "error", socket->error, 0, EHWPOISON);
	SNAP_WITHIN(s, "backlog", socket->backlog, 0, INT_MAX);
	SNAP(s, "stamp_ns", socket->stamp_ns);
	SNAP_IF(s, "options", true)
		option_fields(s, &socket->options);
	program_field(s, "filter", &socket->filter);
	SNAP(s, "stamp_origin", socket->stamp_origin);
}

struct socket *snapshot_relative(struct snapshot *s, const char *name, const struct socket *like,
				 const struct socket *relative)
{
	struct socket *found = snap_ref(s, name, socket, relative);
	snap_check(s, !found || (found->ops == like->ops && found->type == like->type), name);
	return found;
}

void socket_address_snapshot(struct snapshot *s, const char *name, struct socket_address *address)
{
	struct reader bytes = snap_bytes(s, name, &address->bytes[0], address->size);
	snap_check(s, bytes.left < sizeof address->bytes, name);
	if (s->loading) {
		*address = (struct socket_address){ bytes.left };
		reader_copy(&bytes, address->bytes, address->size);
	}
}

static void inet_option_fields(struct snapshot *s, struct inet_options *options)
{
	SNAP(s, "ttl", options->ttl);
	SNAP(s, "hop_limit", options->hop_limit);
	SNAP(s, "tos", options->tos);
	SNAP(s, "traffic_class", options->traffic_class);
	SNAP(s, "v6_only", options->v6_only);
	SNAP(s, "free_bind", options->free_bind);
	SNAP(s, "bind_without_port", options->bind_without_port);
	SNAP(s, "multicast_device", options->multicast_device);
	SNAP(s, "multicast_ttl", options->multicast_ttl);
	SNAP(s, "multicast_hops", options->multicast_hops);
	SNAP(s, "multicast_loop", options->multicast_loop);
	SNAP(s, "multicast_loop6", options->multicast_loop6);
	SNAP(s, "multicast_all", options->multicast_all);
	SNAP(s, "multicast_all6", options->multicast_all6);
	SNAP(s, "report_errors", options->report_errors);
	SNAP(s, "report_errors6", options->report_errors6);
	SNAP(s, "want_info", options->want_info);
	SNAP(s, "want_info6", options->want_info6);
	SNAP(s, "want_ttl", options->want_ttl);
	SNAP(s, "want_hop_limit", options->want_hop_limit);
	SNAP(s, "want_tos", options->want_tos);
	SNAP(s, "want_traffic_class", options->want_traffic_class);
	SNAP(s, "want_options", options->want_options);
	SNAP(s, "want_raw_options", options->want_raw_options);
	SNAP(s, "want_destination", options->want_destination);
	SNAP(s, "want_destination6", options->want_destination6);
	SNAP(s, "mtu_discovery", options->mtu_discovery);
	SNAP(s, "mtu_discovery6", options->mtu_discovery6);
	SNAP(s, "dont_fragment6", options->dont_fragment6);
	SNAP(s, "multicast_source", options->multicast_source);
	SNAP(s, "want_hop_options", options->want_hop_options);
	SNAP(s, "want_destination_options", options->want_destination_options);
	SNAP(s, "want_routing_header", options->want_routing_header);
	SNAP(s, "want_label", options->want_label);
	SNAP(s, "min_ttl", options->min_ttl);
	SNAP(s, "min_hop_limit", options->min_hop_limit);
	SNAP(s, "transparent", options->transparent);
	SNAP(s, "unicast_device", options->unicast_device);
	SNAP(s, "port_range", options->port_range);
}

void endpoint_snapshot(struct snapshot *s, const char *name, struct endpoint *endpoint)
{
	SNAP_IF(s, name, true) {
		SNAP_ABI(s, "address", endpoint->address);
		SNAP(s, "port", endpoint->port);
	}
}

void inet_snapshot_fields(struct snapshot *s, struct inet_socket *inet)
{
	snap_check(s, inet->socket.family == AF_INET || inet->socket.family == AF_INET6, "family");
	endpoint_snapshot(s, "local", &inet->local);
	endpoint_snapshot(s, "remote", &inet->remote);
	SNAP(s, "address_chosen", inet->address_chosen);
	SNAP(s, "port_chosen", inet->port_chosen);
	if (snap_flag(s, "holds_port", port_held(inet)) && s->loading)
		port_connect(inet, inet->local, inet->remote);
	SNAP_IF(s, "ip_options", true)
		inet_option_fields(s, &inet->options);
	inet_snapshot_groups(s, inet);
	program_field(s, "selector", &inet->selector);
	SNAP(s, "zero_copies_sent", inet->zero_copies_sent);
	SNAP(s, "zero_copies_reported", inet->zero_copies_reported);
}

static void *create_socket(struct snapshot *s, void *object)
{
	const struct socket *socket = object;
	const struct snapshot_type *type = snapshot_type(s, SAVED(s, socket->ops));
	if (type)
		return type->create(s, object);
	snapshot_fail(s, "a snapshot cannot hold a socket of family %d and type %d", socket->family,
		      socket->type);
	return object;
}

SNAPSHOT_KIND(socket, .create = create_socket);
