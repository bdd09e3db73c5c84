/* TCP sockets in a snapshot. A connection over loopback goes on, with its bytes in flight. Any other comes
 * back as if its peer had reset it. */
#include "net/snapshot/snapshot.h"

#include "base/launcher.h"
#include "net/ip/ports.h"
#include "net/tcp/transport.h"

static bool leads_outside(const struct tcp_socket *tcp)
{
	return tcp->transport && tcp->transport != &tcp_loopback;
}

static void option_fields(struct snapshot *s, struct tcp_options *options)
{
	SNAP(s, "no_delay", options->no_delay);
	SNAP(s, "cork", options->cork);
	SNAP(s, "quick_ack", options->quick_ack);
	SNAP_WITHIN(s, "keep_alive_idle_s", options->keep_alive_idle_s, 0, INT_MAX);
	SNAP_WITHIN(s, "keep_alive_interval_s", options->keep_alive_interval_s, 0, INT_MAX);
	SNAP_WITHIN(s, "keep_alive_probes", options->keep_alive_probes, 0, INT_MAX);
	SNAP_WITHIN(s, "user_timeout_ms", options->user_timeout_ms, 0, INT_MAX);
	SNAP_WITHIN(s, "syn_retries", options->syn_retries, 0, INT_MAX);
	SNAP(s, "fin_timeout_s", options->fin_timeout_s);
	SNAP_WITHIN(s, "max_segment", options->max_segment, 0, INT_MAX);
	SNAP_WITHIN(s, "window_clamp", options->window_clamp, 0, INT_MAX);
	SNAP_WITHIN(s, "defer_accept_s", options->defer_accept_s, 0, INT_MAX);
	SNAP(s, "unsent_low_water", options->unsent_low_water);
	SNAP(s, "want_queued", options->want_queued);
	SNAP(s, "fast_open_queue", options->fast_open_queue);
	SNAP(s, "fast_open_connect", options->fast_open_connect);
	SNAP_TEXT(s, "congestion", options->congestion);
}

static void stream_fields(struct snapshot *s, const char *name, struct stream_buffer *b)
{
	SNAP_IF(s, name, true) {
		SNAP_WITHIN(s, "position", b->start, 0, INT64_MAX);
		for (size_t at = 0; snapshot_enter(s, "piece", at < b->size); snapshot_leave(s)) {
			const void *data = NULL;
			size_t size = s->loading ? 0 : stream_buffer_piece(b, at, &data);
			struct reader piece = snapshot_bytes(s, "data", data, size);
			if (s->loading && stream_buffer_append(b, piece.next, piece.left) < piece.left)
				snapshot_made(s, NULL);
			at += piece.left;
		}
	}
}

static void come_back_reset(struct tcp_socket *tcp)
{
	struct socket *socket = tcp_base(tcp);
	socket->state = TCP_CLOSE;
	socket->shutdown = SHUT_BOTH;
	socket->error = ECONNRESET;
	if (!tcp->inet.port_chosen)
		port_release(&tcp->inet);
}

void *tcp_snapshot_create(struct snapshot *s, void *object)
{
	struct socket identity, *socket = object;
	socket_snapshot_identity(s, socket, &identity);
	snap_check(s, identity.type == SOCK_STREAM && identity.protocol == IPPROTO_TCP, "protocol");
	socket = socket ?: snapshot_made(s, tcp_new(identity.ns));
	struct tcp_socket *tcp = tcp_of(socket);
	socket_snapshot_fields(s, socket, &identity);
	inet_snapshot_fields(s, &tcp->inet);
	SNAP_IF(s, "tcp_options", true)
		option_fields(s, &tcp->options);
	SNAP(s, "connecting", tcp->connecting);
	SNAP(s, "connected", tcp->connected);
	SNAP(s, "opened_fast", tcp->opened_fast);
	datagram_queue_snapshot(s, "error_report", socket, &tcp->inet.errors);
	if (snap_flag(s, "leads_outside", leads_outside(tcp))) {
		if (s->loading)
			come_back_reset(tcp);
		return socket;
	}
	SNAP(s, "peer_finished", tcp->peer_finished);
	SNAP(s, "wants_room", tcp->wants_room);
	SNAP(s, "held_back", tcp->held_back);
	SNAP(s, "urgent_sent", tcp->urgent_sent);
	SNAP(s, "urgent_received", tcp->urgent_received);
	SNAP(s, "urgent_announced", tcp->urgent_announced);
	SNAP(s, "urgent_taken", tcp->urgent_taken);
	stream_fields(s, "received", &tcp->received);
	stream_fields(s, "sending", &tcp->sending);
	tcp_stamps_snapshot(s, tcp);
	if (s->loading && socket->state != TCP_CLOSE && socket->state != TCP_LISTEN) {
		tcp->interface = socket->ns->loopback;
		tcp->transport = &tcp_loopback;
		socket_get(socket);
	}
	return socket;
}

static struct tcp_socket *relative_field(struct snapshot *s, const char *name, struct tcp_socket *tcp,
					 struct tcp_socket *relative)
{
	struct socket *found =
		snapshot_relative(s, name, tcp_base(tcp), relative ? tcp_base(relative) : NULL);
	snap_check(s, !found || (found->ns == tcp_base(tcp)->ns && found != tcp_base(tcp)), name);
	return found ? tcp_of(found) : NULL;
}

/* A load gives a new reference to one that is yet to be accepted, or NULL if that has been reset. */
static struct tcp_socket *waiting_field(struct snapshot *s, struct tcp_socket *listener,
					struct tcp_socket *waiting)
{
	waiting = relative_field(s, "socket", listener, waiting && !leads_outside(waiting) ? waiting : NULL);
	if (!s->loading || !waiting)
		return NULL;
	snap_check(s, tcp_base(listener)->state == TCP_LISTEN && tcp_base(waiting)->state != TCP_LISTEN,
		   "socket");
	snap_check(s, !list_linked(&waiting->accept_link), "socket");
	return tcp_of(socket_get(tcp_base(waiting)));
}

void tcp_snapshot_link(struct snapshot *s, void *object)
{
	struct tcp_socket *tcp = tcp_of(object);
	bool has_peer = tcp->transport == &tcp_loopback && tcp_base(tcp)->state != TCP_SYN_SENT;
	struct tcp_socket *peer = relative_field(s, "peer", tcp, has_peer ? tcp->link : NULL);
	snap_check(s, !peer || (has_peer && peer->transport && tcp_base(peer)->state != TCP_SYN_SENT),
		   "peer");
	if (peer)
		tcp->link = peer;
	SNAP_LIST(s, "queued", saved, &tcp->accept_queue, struct tcp_socket, accept_link) {
		struct tcp_socket *waiting = waiting_field(s, tcp, saved);
		if (waiting) {
			list_append(&tcp->accept_queue, &waiting->accept_link);
			tcp_base(tcp)->queued++;
		}
	}
	SNAP_LIST(s, "deferred", saved, &tcp->deferred, struct tcp_socket, accept_link) {
		struct tcp_socket *waiting = waiting_field(s, tcp, saved);
		if (waiting)
			tcp_defer(tcp, waiting);
	}
}

void tcp_snapshot_finish(struct snapshot *s, void *object)
{
	struct socket *socket = object;
	struct tcp_socket *tcp = tcp_of(socket);
	bool was_open = snap_flag(s, "open", socket->file);
	if (!s->loading)
		return;
	const struct tcp_socket *peer = socket->state == TCP_SYN_SENT ? NULL : tcp->link;
	snap_check(s, !peer || peer->link == tcp, "peer");
	snap_check(s, !socket->file || !list_linked(&tcp->accept_link), "open");
	if (socket->state == TCP_SYN_SENT && !tcp->link)
		snapshot_try(s, tcp_loopback.connect(tcp, tcp->inet.remote.address), "connect a socket");
	bool may_stall = tcp->sending.size && tcp->options.user_timeout_ms; /* a push starts its timer */
	if ((tcp->held_back || may_stall) && tcp->transport)
		timer_start(&tcp->push_timer, 0);
	if (socket->state == TCP_LISTEN && socket->ns->mirrored)
		launcher_tell(&(struct message){ MESSAGE_LISTEN, .stream.address = tcp->inet.local.address,
						 .stream.guest_port = tcp->inet.local.port });
	/* The kernel itself had it open, for a relay. */
	if (!socket->file && !list_linked(&tcp->accept_link) && (was_open || !tcp->transport))
		tcp_close(socket);
}
