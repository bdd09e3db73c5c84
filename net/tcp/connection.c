/* The state machine of a TCP socket, for every transport: connect, listen, accept, shutdown, close. */
#include "fs/landlock.h"
#include "net/broker/broker.h"
#include "net/ip/ports.h"
#include "net/tcp/transport.h"

/* Where Linux's tuning of a send buffer starts on loopback. Programs do rely on writing this much ahead. */
enum { SEND_BUFFER_ESTABLISHED = 2626560 };

static void attach(struct tcp_socket *tcp, struct interface *interface)
{
	tcp->interface = interface;
	tcp->transport = interface->ops->tcp;
	socket_get(tcp_base(tcp));
}

static void stop_deferring(struct tcp_socket *tcp)
{
	timer_stop(&tcp->defer_timer);
	list_remove(&tcp->accept_link);
	steal(tcp->deferred_by)->deferred_count--;
}

static void enqueue(struct tcp_socket *listener, struct tcp_socket *tcp)
{
	list_append(&listener->accept_queue, &tcp->accept_link);
	tcp_base(listener)->queued++;
	socket_wake(tcp_base(listener), POLL_READABLE);
}

void tcp_end_deferral(struct tcp_socket *tcp)
{
	struct tcp_socket *listener = tcp->deferred_by;
	if (!listener)
		return;
	stop_deferring(tcp);
	enqueue(listener, tcp);
}

void tcp_end_deferral_late(struct timer *defer_timer)
{
	tcp_end_deferral(container_of(defer_timer, struct tcp_socket, defer_timer));
}

void tcp_defer(struct tcp_socket *listener, struct tcp_socket *tcp)
{
	tcp->deferred_by = listener;
	list_append(&listener->deferred, &tcp->accept_link);
	listener->deferred_count++;
	tcp->defer_timer.fire = tcp_end_deferral_late;
	timer_start(&tcp->defer_timer, deadline_after(listener->options.defer_accept_s * NS_PER_SEC));
}

/* As in Linux, the socket goes on showing a port that it no longer holds. */
static void end(struct tcp_socket *tcp, int error, bool reset)
{
	struct socket *s = tcp_base(tcp);
	const struct tcp_transport *transport = steal(tcp->transport);
	if (!transport)
		return;
	s->ns->counters.tcp_failed_connects += s->state == TCP_SYN_SENT;
	s->ns->counters.tcp_resets += s->state == TCP_ESTABLISHED || s->state == TCP_CLOSE_WAIT;
	transport->detach(tcp, reset);
	tcp->link = NULL;
	timer_stop(&tcp->push_timer);
	if (tcp->deferred_by) { /* nobody is to accept it */
		stop_deferring(tcp);
		socket_put(s);
	}
	stream_buffer_clear(&tcp->sending);
	tcp_stamps_clear(tcp);
	if (!tcp->inet.port_chosen || !s->file)
		port_release(&tcp->inet);
	s->state = TCP_CLOSE;
	s->shutdown = SHUT_BOTH;
	s->error = error ?: s->error;
	socket_wake(s, 0);
	socket_put(s);
}

void tcp_fail(struct tcp_socket *tcp, int error)
{
	end(tcp, error, false);
}

void tcp_abort(struct tcp_socket *tcp, int error)
{
	end(tcp, error, true);
}

void tcp_reset_by_peer(struct tcp_socket *tcp)
{
	int state = tcp_base(tcp)->state;
	tcp_fail(tcp, state == TCP_SYN_SENT ? ECONNREFUSED : state == TCP_CLOSE_WAIT ? EPIPE : ECONNRESET);
}

void tcp_established(struct tcp_socket *tcp)
{
	struct socket *s = tcp_base(tcp);
	s->state = TCP_ESTABLISHED;
	if (!s->options.send_buffer_fixed)
		s->options.send_buffer = MAX(s->options.send_buffer, MIN(SEND_BUFFER_ESTABLISHED,
									 s->ns->settings.tcp_send_buffer[2]));
	socket_wake(s, 0);
}

bool tcp_finishing(const struct tcp_socket *tcp)
{
	int state = tcp->inet.socket.state;
	return state == TCP_FIN_WAIT1 || state == TCP_CLOSING || state == TCP_LAST_ACK;
}

void tcp_finish_acknowledged(struct tcp_socket *tcp)
{
	struct socket *s = tcp_base(tcp);
	if (s->state != TCP_FIN_WAIT1) {
		end(tcp, 0, false);
		return;
	}
	s->state = TCP_FIN_WAIT2;
	if (!s->file) /* for a close that lingers */
		socket_wake(s, 0);
}

void tcp_peer_finished(struct tcp_socket *tcp)
{
	struct socket *s = tcp_base(tcp);
	tcp->peer_finished = true;
	tcp_end_deferral(tcp);
	s->shutdown |= SHUT_RECEIVING;
	if (s->state == TCP_FIN_WAIT2) {
		end(tcp, 0, false);
		return;
	}
	s->state = s->state == TCP_FIN_WAIT1 ? TCP_CLOSING : TCP_CLOSE_WAIT;
	socket_wake(s, 0);
}

bool tcp_refuses_data(const struct tcp_socket *tcp)
{
	return tcp->inet.socket.shutdown == SHUT_BOTH;
}

struct tcp_socket *tcp_find_connection(const struct net_ns *ns, struct endpoint local, struct endpoint remote)
{
	struct inet_socket *inet = port_find_connected(&ns->tcp_ports, local, remote);
	return inet ? tcp_of(&inet->socket) : NULL;
}

struct tcp_socket *tcp_find_listener(const struct interface *interface, struct endpoint local,
				     struct endpoint remote)
{
	struct inet_socket *inet = port_find_bound(&interface->ns->tcp_ports, TCP_LISTEN, local, remote,
						   interface, (struct reader){ 0 });
	return inet ? tcp_of(&inet->socket) : NULL;
}

bool tcp_wait_if_full(struct tcp_socket *listener, bool refused, struct wait_entry *entry)
{
	struct tcp_socket *awaited = listener && (refused || tcp_listener_full(listener)) ? listener : NULL;
	if (awaited != entry->owner) { /* moving within the queue that is being woken would never end */
		wait_remove(entry);
		entry->owner = awaited;
		if (awaited) {
			tcp_base(awaited)->ns->counters.tcp_listen_overflows += !refused;
			wait_add(&awaited->room_waiters, entry);
		}
	}
	return awaited;
}

struct tcp_socket *tcp_admit(struct tcp_socket *listener, struct interface *interface, struct endpoint local,
			     struct endpoint remote)
{
	struct tcp_socket *tcp = socket_alloc_child(sizeof *tcp, tcp_base(listener));
	if (!tcp)
		return NULL;
	const struct buffer *filter = &tcp_base(listener)->filter;
	if (filter->size)
		buffer_append(&tcp_base(tcp)->filter, filter->data, filter->size);
	if (tcp_base(tcp)->filter.failed) {
		socket_put(tcp_base(tcp));
		return NULL;
	}
	tcp_base(tcp)->options = tcp_base(listener)->options;
	tcp->inet.options = listener->inet.options;
	tcp->inet.ports = listener->inet.ports;
	tcp->options = listener->options;
	tcp->push_timer.fire = tcp_push_late;
	tcp->connected = true;
	port_connect(&tcp->inet, local, remote);
	attach(tcp, interface);
	tcp_established(tcp);

	interface->ns->counters.tcp_passive_opens++;
	if (listener->options.defer_accept_s && listener->deferred_count <= tcp_base(listener)->backlog)
		tcp_defer(listener, tcp);
	else
		enqueue(listener, tcp);
	return tcp;
}

/* The caller gets the queue's reference. */
static struct tcp_socket *dequeue(struct tcp_socket *listener)
{
	struct tcp_socket *tcp = list_first(&listener->accept_queue, struct tcp_socket, accept_link);
	list_remove(&tcp->accept_link);
	tcp_base(listener)->queued--;
	return tcp;
}

int tcp_listen(struct caller *c, struct socket *s, int backlog)
{
	struct tcp_socket *tcp = tcp_of(s);
	if (tcp->connecting || tcp->connected)
		return -EINVAL;
	if (s->state != TCP_LISTEN &&
	    (port_held(&tcp->inet) ? port_contested(&tcp->inet) : port_claim(&tcp->inet, 0)))
		return -EADDRINUSE;
	if (s->ns->mirrored && s->state != TCP_LISTEN)
		launcher_tell(&(struct message){ MESSAGE_LISTEN, .stream.address = tcp->inet.local.address,
						 .stream.guest_port = tcp->inet.local.port });
	s->state = TCP_LISTEN;
	s->backlog = backlog;
	wait_wake(&tcp->room_waiters, 0);
	return 0;
}

int tcp_accept(struct caller *c, struct socket *s, int flags, struct socket **out)
{
	struct tcp_socket *listener = tcp_of(s);
	for (struct socket_timeout timeout = socket_receive_timeout(s, flags); !s->queued;) {
		int err = s->state == TCP_LISTEN ? socket_wait(c, &s->waiters, &timeout) : -EINVAL;
		if (err)
			return err;
	}
	*out = tcp_base(dequeue(listener));
	wait_wake(&listener->room_waiters, 0);
	return 0;
}

/* Makes it a socket that can connect or listen afresh. */
static void disconnect(struct tcp_socket *tcp)
{
	struct socket *s = tcp_base(tcp);
	tcp_abort(tcp, ECONNRESET);
	s->state = TCP_CLOSE;
	while (tcp->deferred_count)
		tcp_end_deferral(list_first(&tcp->deferred, struct tcp_socket, accept_link));
	while (s->queued) {
		AUTO(socket) unwanted = tcp_base(dequeue(tcp));
		tcp_abort(tcp_of(unwanted), 0);
	}
	wait_wake(&tcp->room_waiters, 0);
	port_disconnect(&tcp->inet);
	stream_buffer_clear(&tcp->received);
	tcp->received.start = tcp->sending.start = tcp->urgent_sent = tcp->urgent_received = 0;
	tcp->connecting = tcp->connected = tcp->peer_finished = tcp->held_back = tcp->opened_fast = false;
	s->shutdown = 0;
	socket_wake(s, 0);
}

static int start_connection(struct caller *c, struct tcp_socket *tcp, const struct socket_address *address)
{
	struct inet_socket *inet = &tcp->inet;
	struct socket *s = &inet->socket;
	struct endpoint remote;
	struct route_result route;
	int scope;
	int err = inet_parse(s->family, address, &remote, &scope)
			  ?: landlock_check_port(c, remote.port, RIGHT_CONNECT_TCP);
	err = err ?: inet_route(inet, &remote.address, scope, &route);
	if (err == -ENETUNREACH)
		broker_explain_failure(s->ns, remote);
	if (err)
		return err;
	if (ip_is_multicast(remote.address) || ip_is_broadcast(s->ns, remote.address))
		return -ENETUNREACH;
	if (!port_held(inet) && port_claim(inet, 0))
		return -EADDRNOTAVAIL;
	struct endpoint local = { route.source, inet->local.port };
	if (tcp_find_connection(s->ns, local, remote))
		return -EADDRNOTAVAIL;

	port_connect(inet, local, remote);
	s->options.device = scope ?: s->options.device;
	s->state = TCP_SYN_SENT;
	s->error = 0;
	s->ns->counters.tcp_connects++;
	tcp->connecting = true;
	attach(tcp, route.interface);
	err = tcp->transport->connect(tcp, route.next_hop);
	if (err) {
		tcp_fail(tcp, 0);
		disconnect(tcp);
	}
	return err;
}

int tcp_connect(struct caller *c, struct socket *s, const struct socket_address *address, int flags)
{
	struct tcp_socket *tcp = tcp_of(s);
	if (address->family == AF_UNSPEC) {
		disconnect(tcp);
		return 0;
	}
	if (tcp->connected || s->state == TCP_LISTEN)
		return -EISCONN;
	struct socket_timeout timeout = socket_send_timeout(s, flags);
	bool again = tcp->connecting;
	int err = again ? 0 : start_connection(c, tcp, address);
	bool wants_fast = flags & MSG_FASTOPEN || tcp->options.fast_open_connect;
	bool fast = !err && !again && wants_fast && tcp_opens_fast(tcp);
	if (!err && !again && !fast && !timeout.timeout_ns)
		return -EINPROGRESS; /* even if the outcome is known, as programs expect to poll for it */
	while (!err && s->state == TCP_SYN_SENT)
		err = socket_wait(c, &s->waiters, &timeout);
	if (err)
		return err != -EAGAIN ? err : again ? -EALREADY : -EINPROGRESS;
	if (s->state == TCP_CLOSE) {
		err = socket_take_error(s) ?: -ECONNABORTED;
		disconnect(tcp);
		return err;
	}
	tcp->connecting = false;
	tcp->connected = true;
	return 0;
}

int tcp_shutdown(struct socket *s, enum shut how)
{
	struct tcp_socket *tcp = tcp_of(s);
	if (s->state == TCP_SYN_SENT || (s->state == TCP_LISTEN && how & SHUT_RECEIVING)) {
		disconnect(tcp);
		return 0;
	}
	if (s->state == TCP_LISTEN)
		return 0;
	int err = s->state == TCP_CLOSE ? -ENOTCONN : 0;
	s->shutdown |= how;
	if (how & SHUT_SENDING && (s->state == TCP_ESTABLISHED || s->state == TCP_CLOSE_WAIT)) {
		s->state = s->state == TCP_ESTABLISHED ? TCP_FIN_WAIT1 : TCP_LAST_ACK;
		tcp_push(tcp);
	}
	socket_wake(s, 0);
	return err;
}

/* What is yet to be sent goes on its way after the close; data that was never read resets the peer. */
void tcp_close(struct socket *s)
{
	struct tcp_socket *tcp = tcp_of(s);
	bool abortive = tcp->received.size || (s->options.linger.l_onoff && !s->options.linger.l_linger);
	tcp->inet.port_chosen = false;
	if (abortive || !tcp->transport)
		disconnect(tcp);
	else
		tcp_shutdown(s, SHUT_BOTH);
	tcp_option_changed(s);
}
