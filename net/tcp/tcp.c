/* The byte streams of a TCP socket: sending, receiving, urgent data and readiness. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "common/heap.h"
#include "net/ip/error_queue.h"
#include "net/snapshot/snapshot.h"
#include "net/tcp/transport.h"

enum {
	SEND_BUFFER_UNDER_PRESSURE = 65536,
	HOLD_BACK_MS = 200,
};

/* Once the kernel's heap is half full, no connection may take much more of it. */
static size_t send_limit(const struct tcp_socket *tcp)
{
	size_t limit = tcp->inet.socket.options.send_buffer;
	return heap_is_tight() ? MIN(limit, SEND_BUFFER_UNDER_PRESSURE) : limit;
}

/* As in Linux, a third of the buffer must be free. */
static size_t unsent_size(const struct tcp_socket *tcp)
{
	size_t in_flight = tcp->transport && tcp->transport->in_flight ? tcp->transport->in_flight(tcp) : 0;
	return tcp->sending.size - MIN(tcp->sending.size, in_flight);
}

static size_t unsent_limit(const struct tcp_socket *tcp)
{
	return (uint32_t)(tcp->options.unsent_low_water
				  ?: tcp->inet.socket.ns->settings.tcp_unsent_low_water);
}

/* As in Linux, a third of the buffer must be free, and half of what TCP_NOTSENT_LOWAT allows. */
static bool writable(const struct tcp_socket *tcp)
{
	return tcp->sending.size + tcp->sending.size / 2 < send_limit(tcp) &&
	       unsent_size(tcp) * 2 < unsent_limit(tcp);
}

void tcp_sent(struct tcp_socket *tcp)
{
	tcp_stamps_report(tcp);
	if (tcp->wants_room && writable(tcp)) {
		tcp->wants_room = false;
		socket_wake(tcp_base(tcp), POLL_WRITABLE);
	}
}

void tcp_push(struct tcp_socket *tcp)
{
	tcp->held_back = false;
	timer_stop(&tcp->push_timer);
	if (tcp->transport && tcp_base(tcp)->state != TCP_SYN_SENT)
		tcp->transport->send(tcp);
}

void tcp_push_late(struct timer *push_timer)
{
	struct tcp_socket *tcp = container_of(push_timer, struct tcp_socket, push_timer);
	AUTO(socket) held = socket_get(tcp_base(tcp));
	tcp_push(tcp);
}

static void offer(struct tcp_socket *tcp, int flags)
{
	if (flags & MSG_OOB || !(flags & MSG_MORE || tcp->options.cork) || !writable(tcp)) {
		tcp_push(tcp);
		return;
	}
	tcp->held_back = true;
	if (!timer_running(&tcp->push_timer))
		timer_start(&tcp->push_timer, deadline_after(HOLD_BACK_MS * NS_PER_MS));
	tcp->transport->send(tcp);
}

static int wait_for_room(struct caller *c, struct tcp_socket *tcp, struct socket_timeout *timeout)
{
	struct socket *s = tcp_base(tcp);
	for (;;) {
		if (s->error || s->shutdown & SHUT_SENDING || !tcp->transport)
			return -EPIPE;
		if (s->state != TCP_SYN_SENT && tcp->sending.size < send_limit(tcp) &&
		    unsent_size(tcp) < unsent_limit(tcp))
			return 0;
		tcp->wants_room = true;
		int err = socket_wait(c, &s->waiters, timeout);
		if (err)
			return err;
	}
}

static ssize_t tcp_send(struct caller *c, struct socket *s, struct socket_message *m)
{
	struct tcp_socket *tcp = tcp_of(s);
	int refused = m->flags & MSG_FASTOPEN ? tcp_connect_for_send(c, s, m) : 0;
	if (refused)
		return refused;
	struct socket_timeout timeout = socket_send_timeout(s, m->flags);
	size_t done = 0;
	do {
		int err = wait_for_room(c, tcp, &timeout);
		if (err)
			return done ? (ssize_t)done : err == -EPIPE ? socket_take_error(s) ?: err : err;
		size_t wanted = MIN(m->size - done, send_limit(tcp) - tcp->sending.size);
		wanted = MIN(wanted, MAX(unsent_limit(tcp), SEND_BUFFER_UNDER_PRESSURE));
		size_t taken = stream_buffer_adopt(&tcp->sending, m->chunk, (char *)m->data + done, wanted);
		done += taken;
		if (m->flags & MSG_OOB && taken)
			tcp->urgent_sent = stream_buffer_end(&tcp->sending);
		if (done == m->size)
			tcp_stamps_request(tcp, m);
		offer(tcp, m->flags);
		tcp_stamps_report(tcp);
		if (taken < wanted)
			return done ? (ssize_t)done : -ENOMEM;
	} while (done < m->size);
	return done;
}

static bool is_open_both_ways(const struct tcp_socket *tcp)
{
	const struct socket *s = &tcp->inet.socket;
	return s->state == TCP_ESTABLISHED && !s->error && !s->shutdown;
}

size_t tcp_promise_room(const struct tcp_socket *tcp)
{
	if (!is_open_both_ways(tcp) || !writable(tcp) || tcp->inet.socket.options.timestamping)
		return 0;
	return MIN(send_limit(tcp) - tcp->sending.size, unsent_limit(tcp) - unsent_size(tcp));
}

/* If the connection has ended meanwhile, it did so with these bytes in its buffer. */
void tcp_send_promised(struct tcp_socket *tcp, const void *bytes, size_t size, int flags)
{
	if (!tcp->transport)
		return;
	if (stream_buffer_append(&tcp->sending, bytes, size) == size)
		offer(tcp, flags);
	else
		tcp_abort(tcp, ENOBUFS);
}

/* The buffer stretches so that a low-water mark can always be reached. */
size_t tcp_receive_room(const struct tcp_socket *tcp)
{
	const struct socket *s = &tcp->inet.socket;
	size_t limit =
		MAX(s->options.receive_buffer, MIN(s->options.low_water, s->ns->settings.receive_buffer_max));
	return limit - MIN(limit, tcp->received.size);
}

/* The number of bytes before the urgent one, or SIZE_MAX if the guest has no mark ahead of it. */
static size_t before_mark(const struct tcp_socket *tcp)
{
	return tcp->urgent_received > tcp->received.start ? tcp->urgent_received - 1 - tcp->received.start
							  : SIZE_MAX;
}

/* Whether the first byte in the buffer is one that an ordinary read passes over. */
static bool urgent_byte_first(const struct tcp_socket *tcp)
{
	return !before_mark(tcp) && tcp->received.size && !tcp->inet.socket.options.oob_inline;
}

static bool urgent_byte_waits(const struct tcp_socket *tcp)
{
	return before_mark(tcp) < tcp->received.size && !tcp->urgent_taken;
}

void tcp_mark_urgent(struct tcp_socket *tcp, uint64_t end)
{
	if (end <= MAX(tcp->urgent_received, tcp->received.start))
		return;
	if (urgent_byte_first(tcp))
		stream_buffer_drop(&tcp->received, 1);
	tcp->urgent_received = end;
	tcp->urgent_announced = tcp->urgent_taken = false;
}

void tcp_arrived(struct tcp_socket *tcp)
{
	struct socket *s = tcp_base(tcp);
	if (s->options.timestamp || s->options.timestamping)
		s->stamp_ns = clock_now(CLOCK_REALTIME);
	tcp_end_deferral(tcp);
	bool announce = urgent_byte_waits(tcp) && !tcp->urgent_announced;
	tcp->urgent_announced |= announce;
	socket_wake(tcp_base(tcp), POLL_READABLE | (announce ? POLLPRI : 0));
}

static ssize_t receive_urgent(struct tcp_socket *tcp, struct socket_message *m)
{
	if (tcp_base(tcp)->options.oob_inline || before_mark(tcp) == SIZE_MAX || tcp->urgent_taken)
		return -EINVAL;
	char byte;
	if (!stream_buffer_peek(&tcp->received, before_mark(tcp), &byte, 1))
		return tcp_base(tcp)->shutdown & SHUT_RECEIVING ? 0 : -EAGAIN;
	tcp->urgent_taken = !(m->flags & MSG_PEEK);
	m->result_flags |= MSG_OOB;
	return socket_message_fill(m, &byte, 1);
}

bool tcp_reads_plainly(const struct tcp_socket *tcp)
{
	const struct socket_options *options = &tcp->inet.socket.options;
	return is_open_both_ways(tcp) && before_mark(tcp) == SIZE_MAX && options->low_water == 1 &&
	       options->peek_offset < 0;
}

void tcp_consume(struct tcp_socket *tcp, size_t size)
{
	if (!size)
		return;
	stream_buffer_drop(&tcp->received, MIN(size, tcp->received.size));
	if (tcp->transport)
		tcp->transport->receive(tcp);
}

/* Reads what is there into `m`, which has `done` bytes already, but never across the urgent mark. */
static size_t take(struct tcp_socket *tcp, struct socket_message *m, size_t done)
{
	struct socket *s = tcp_base(tcp);
	size_t offset = m->flags & MSG_PEEK ? socket_peek_offset(s, m->flags) : 0;
	if (m->flags & MSG_PEEK && s->options.peek_offset < 0)
		offset = done;
	offset += urgent_byte_first(tcp);
	size_t end = MIN(tcp->received.size, before_mark(tcp) ?: SIZE_MAX);
	size_t size = MIN(end - MIN(offset, end), m->size - done);
	if (size && !(m->flags & MSG_TRUNC))
		stream_buffer_peek(&tcp->received, offset, (char *)m->data + done, size);
	socket_move_peek_offset(s, m->flags, size);
	if (!(m->flags & MSG_PEEK))
		tcp_consume(tcp, offset + size);
	return size;
}

static bool may_give_piece(const struct tcp_socket *tcp, const struct socket_message *m)
{
	const struct socket *s = &tcp->inet.socket;
	if (!m->takes_pieces || MIN(m->size, tcp->received.size) < STREAM_SHARE_MIN)
		return false;
	return !(m->flags & (MSG_PEEK | MSG_TRUNC | MSG_WAITALL)) && before_mark(tcp) == SIZE_MAX &&
	       s->options.low_water == 1 && !s->stamp_ns && !tcp->options.want_queued;
}

/* Gives the first piece of the buffer in place if it is large, and otherwise copies up to one that is. */
static size_t give_piece(struct tcp_socket *tcp, struct socket_message *m)
{
	size_t size = stream_buffer_before_large(&tcp->received, m->size);
	if (size) {
		stream_buffer_peek(&tcp->received, 0, m->data, size);
	} else {
		size = MIN(m->size, stream_buffer_piece(&tcp->received, 0, (const void **)&m->data));
		m->chunk = stream_buffer_hold_first(&tcp->received);
	}
	socket_move_peek_offset(tcp_base(tcp), m->flags, (int)size);
	tcp_consume(tcp, size);
	return size;
}

bool tcp_has_more(const struct tcp_socket *tcp)
{
	return tcp->received.size && before_mark(tcp);
}

static bool stream_ended(const struct socket *s)
{
	return s->error || s->shutdown & SHUT_RECEIVING || s->state == TCP_CLOSE;
}

static ssize_t receive_bytes(struct caller *c, struct socket *s, struct socket_message *m)
{
	struct tcp_socket *tcp = tcp_of(s);
	if (m->flags & MSG_ERRQUEUE)
		return error_queue_receive(&tcp->inet, m);
	if (s->state == TCP_LISTEN)
		return -ENOTCONN;
	if (m->flags & MSG_OOB)
		return receive_urgent(tcp, m);
	struct socket_timeout timeout = socket_receive_timeout(s, m->flags);
	size_t enough =
		m->flags & MSG_WAITALL ? m->size : MIN(m->size, caller_bytes_due(c, s->options.low_water));
	for (size_t done = 0;;) {
		if (!done && may_give_piece(tcp, m))
			return (ssize_t)give_piece(tcp, m);
		size_t size = take(tcp, m, done);
		done += size;
		if (done == m->size ? done || tcp->received.size : done && !before_mark(tcp))
			return done;
		if (size)
			continue; /* the transport may have refilled the buffer */
		if (done && (done >= enough || stream_ended(s)))
			return done;
		if (stream_ended(s))
			return tcp->peer_finished ? 0 : socket_take_error(s) ?: s->shutdown & SHUT_RECEIVING ? 0 : -ENOTCONN;
		int err = socket_wait(c, &s->waiters, &timeout);
		if (err)
			return done ? (ssize_t)done : err;
	}
}

/* After the peer's FIN, TCP_INQ never says 0, so that the guest reads on and finds the end. */
static ssize_t tcp_receive(struct caller *c, struct socket *s, struct socket_message *m)
{
	const struct tcp_socket *tcp = tcp_of(s);
	ssize_t result = receive_bytes(c, s, m);
	if (result < 0 || m->annotations.size)
		return result;
	if (result && s->stamp_ns)
		socket_append_timestamp(s, m, s->stamp_ns);
	if (tcp->options.want_queued)
		control_append_int(&m->annotations, SOL_TCP, TCP_CM_INQ,
				   (int)tcp->received.size + tcp->peer_finished);
	return result;
}

static uint32_t tcp_poll(struct socket *s)
{
	struct tcp_socket *tcp = tcp_of(s);
	if (s->state == TCP_LISTEN)
		return s->queued ? POLL_READABLE : 0;
	uint32_t events =
		socket_poll_state(s) | error_queue_poll(&tcp->inet) | (s->state == TCP_CLOSE ? POLLHUP : 0);
	if (s->state == TCP_SYN_SENT)
		return events;
	if (tcp->received.size - urgent_byte_first(tcp) >= (size_t)s->options.low_water ||
	    !tcp_receive_room(tcp))
		events |= POLL_READABLE;
	if (s->shutdown & SHUT_SENDING || writable(tcp))
		events |= POLL_WRITABLE;
	else
		tcp->wants_room = true;
	return events | (urgent_byte_waits(tcp) ? POLLPRI : 0);
}

static int tcp_measure(const struct socket *s, uint32_t request)
{
	const struct tcp_socket *tcp = tcp_of(s);
	if (request == SIOCATMARK)
		return !before_mark(tcp);
	if (s->state == TCP_LISTEN)
		return -EINVAL;
	if (request == SIOCINQ)
		return s->options.oob_inline ? tcp->received.size : MIN(tcp->received.size, before_mark(tcp));
	return request == SIOCOUTQNSD ? unsent_size(tcp) : tcp->sending.size;
}

static uint64_t tcp_sent_count(const struct socket *s, bool written)
{
	return written ? stream_buffer_end(&tcp_of(s)->sending) : tcp_of(s)->sending.start;
}

static void tcp_destroy(struct socket *s)
{
	stream_buffer_clear(&tcp_of(s)->received);
	tcp_stamps_clear(tcp_of(s));
	inet_destroy(inet_of(s));
}

static const struct socket_ops tcp_ops = {
	.bind = inet_bind,
	.connect = tcp_connect,
	.listen = tcp_listen,
	.accept = tcp_accept,
	.shutdown = tcp_shutdown,
	.name = inet_name,
	.peer_name = inet_peer_name,
	.send = tcp_send,
	.receive = tcp_receive,
	.poll = tcp_poll,
	.measure = tcp_measure,
	.sent_count = tcp_sent_count,
	.set_option = tcp_set_option,
	.get_option = tcp_get_option,
	.option_changed = tcp_option_changed,
	.close = tcp_close,
	.destroy = tcp_destroy,
};

struct tcp_socket *tcp_of_file(const struct file *f)
{
	const struct socket *s = socket_of(f);
	return s && s->ops == &tcp_ops ? tcp_of(s) : NULL;
}

struct inet_socket *tcp_new(struct net_ns *ns)
{
	struct tcp_socket *tcp = socket_alloc(sizeof *tcp, &tcp_ops, ns);
	if (!tcp)
		return NULL;
	tcp->inet.ports = &ns->tcp_ports;
	tcp_base(tcp)->options.send_buffer = ns->settings.tcp_send_buffer[1];
	tcp_base(tcp)->options.receive_buffer = ns->settings.tcp_receive_buffer[1];
	tcp->push_timer.fire = tcp_push_late;
	tcp->options = (struct tcp_options){
		.quick_ack = true,
		.keep_alive_idle_s = ns->settings.keep_alive_idle_s,
		.keep_alive_interval_s = ns->settings.keep_alive_interval_s,
		.keep_alive_probes = ns->settings.keep_alive_probes,
		.syn_retries = ns->settings.tcp_syn_retries,
		.fin_timeout_s = ns->settings.tcp_fin_timeout_s,
	};
	strcpy(tcp->options.congestion, ns->settings.tcp_reno ? "reno" : "cubic");
	return &tcp->inet;
}

SNAPSHOT_TYPE(socket, tcp, &tcp_ops, tcp_snapshot_create, tcp_snapshot_link, tcp_snapshot_finish);
