/* The brokered transport: bytes move between a socket's buffers and a host socket that never blocks. */
#include "net/broker/stream.h"

#include "common/heap.h"

enum { STREAMS_MAX = 16384, READ_STEP = 64 * 1024 };

static void fail_with(struct stream *stream, ssize_t err)
{
	if (err == -ECONNRESET || err == -EPIPE)
		tcp_reset_by_peer(stream->tcp);
	else
		tcp_fail(stream->tcp, -err);
}

static ssize_t read_host(const struct stream *stream, void *bytes, size_t size)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };
	core.host_generation++;
	return host_recvmsg(stream->host.fd, &message, MSG_DONTWAIT);
}

/* Can end the connection. */
static void pull(struct stream *stream)
{
	struct tcp_socket *tcp = stream->tcp;
	if (tcp_filters(tcp) && !tcp_takes_data(tcp, NULL))
		return;
	char bytes[READ_STEP] __attribute__((uninitialized));
	for (ssize_t size = sizeof bytes; size == sizeof bytes && tcp_receive_room(tcp);) {
		size = read_host(stream, bytes, sizeof bytes);
		if (size == -EAGAIN)
			break;
		if (size < 0) {
			fail_with(stream, size);
			return;
		}
		if (!size) {
			tcp_peer_finished(tcp);
			return;
		}
		if (tcp_refuses_data(tcp) ||
		    stream_buffer_append(&tcp->received, bytes, size) < (size_t)size) {
			tcp_abort(tcp, ECONNRESET);
			return;
		}
		interface_count(&tcp->interface->received, size);
		net_count_packet(tcp->interface->ns, INBOUND, tcp->inet.remote.address, IPPROTO_TCP, size);
		tcp_arrived(tcp);
	}
	if (tcp_receive_room(tcp))
		stream_await_data(stream);
}

/* Returns what name_check_next does. */
static int64_t check_name(struct stream *stream)
{
	char window[NAME_CHECK_WINDOW] __attribute__((uninitialized));
	size_t size = stream_buffer_peek(&stream->tcp->sending, 0, window, sizeof window);
	bool all = size == sizeof window || tcp_finishing(stream->tcp);
	return name_check_next(&stream->check, reader_over(window, size), all);
}

/* Returns 0 once all is sent, or a negative errno: -EAGAIN if the rest has to wait. */
static int push(struct stream *stream)
{
	struct tcp_socket *tcp = stream->tcp;
	while (tcp->sending.size) {
		if (!stream->cleared && (stream->cleared = check_name(stream)) <= 0)
			return stream->cleared == NAME_CHECK_NEEDS_MORE ? -EAGAIN : -EACCES;
		const void *bytes;
		size_t size = MIN(stream_buffer_piece(&tcp->sending, 0, &bytes), (size_t)stream->cleared);
		struct msghdr message = { .msg_iov = &(struct iovec){ (void *)bytes, size },
					  .msg_iovlen = 1 };
		ssize_t sent = host_sendmsg(stream->host.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (sent == -EAGAIN)
			watch_arm(&stream->host, POLLOUT);
		if (sent < 0)
			return sent;
		stream->cleared -= sent;
		interface_count(&tcp->interface->sent, sent);
		net_count_packet(tcp->interface->ns, OUTBOUND, tcp->inet.remote.address, IPPROTO_TCP, sent);
		stream_buffer_drop(&tcp->sending, sent);
		tcp_sent(tcp);
	}
	return 0;
}

static void brokered_send(struct tcp_socket *tcp)
{
	struct stream *stream = tcp->link;
	int err = push(stream);
	if (stream->cleared == NAME_CHECK_REFUSED) {
		broker_report(REFUSED_SERVER_NAME, tcp->inet.remote, stream->check.name);
		tcp_abort(tcp, ECONNRESET);
	} else if (err && err != -EAGAIN) {
		fail_with(stream, err);

	} else if (!err && tcp_finishing(tcp)) {
		host_shutdown_sending(stream->host.fd);
		tcp_finish_acknowledged(tcp);
	}
}

static void brokered_receive(struct tcp_socket *tcp)
{
	struct stream *stream = tcp->link;
	bool awaited = stream->host.events & POLLIN || list_linked(&stream->polled_link);
	if (tcp_base(tcp)->state != TCP_SYN_SENT && !tcp->peer_finished && !awaited)
		pull(stream);
}

/* The sentry has no setsockopt, so the launcher sets the few options that a peer can notice. */
static void tune(struct stream *stream, bool reset)
{
	const struct tcp_options *options = &stream->tcp->options;
	struct message m = { .type = MESSAGE_TUNE, .has_fd = true, .fd = stream->host.fd };
	if (tcp_base(stream->tcp)->options.keep_alive)
		m.tuning =
			(struct message_tuning){ true, options->keep_alive_idle_s,
						 options->keep_alive_interval_s, options->keep_alive_probes };
	m.tuning.user_timeout_ms = options->user_timeout_ms;
	m.tuning.reset = reset;
	if (m.fd >= 0 && memcmp(&m.tuning, &stream->tuning, sizeof m.tuning) != 0 && !launcher_tell(&m))
		stream->tuning = m.tuning;
}

/* Once the guest has closed it and all is sent, the host can finish it alone. */
static void brokered_changed(struct tcp_socket *tcp)
{
	tune(tcp->link, false);
	if (tcp_refuses_data(tcp) && !tcp_base(tcp)->file && !tcp->sending.size)
		tcp_fail(tcp, 0);
	else
		brokered_receive(tcp);
}

static void on_host_ready(struct watch *watch, uint32_t events)
{
	struct stream *stream = container_of(watch, struct stream, host);
	struct tcp_socket *tcp = stream->tcp;
	AUTO(socket) s = socket_get(tcp_base(tcp));
	if (s->state == TCP_SYN_SENT && events & POLLERR) {
		char none;
		ssize_t err = read_host(stream, &none, 0); /* the host gives the error only once */
		tcp_fail(tcp, err < 0 ? (int)-err : ECONNRESET);
		return;
	}
	if (s->state == TCP_SYN_SENT)
		tcp_established(tcp);
	brokered_receive(tcp);
	if (tcp->transport)
		brokered_send(tcp);
	if (tcp->transport && !s->file)
		brokered_changed(tcp);
}

struct stream *stream_new(struct broker *broker)
{
	struct stream *stream = broker->stream_count < STREAMS_MAX ? kalloc(sizeof *stream) : NULL;
	if (!stream)
		return NULL;
	stream->broker = broker;
	stream->host = (struct watch){ .fd = -1, .ready = on_host_ready };
	stream->cleared = NAME_CHECK_DONE;
	tree_insert(&broker->streams, &stream->node, unique_id());
	broker->stream_count++;
	return stream;
}

void stream_free(struct stream *stream)
{
	stream_stop_polling(stream);
	watch_cancel(&stream->host);
	if (stream->host.fd >= 0)
		host_close(stream->host.fd);
	tree_remove(&stream->broker->streams, &stream->node);
	stream->broker->stream_count--;
	kfree(stream);
}

void stream_attach(struct stream *stream, struct tcp_socket *tcp)
{
	stream->tcp = tcp;
	tcp->transport = &tcp_brokered; /* even on the loopback interface */
	tcp->link = stream;
	tune(stream, false);
}

static int brokered_connect(struct tcp_socket *tcp, ip_t next_hop)
{
	struct broker *broker = tcp_base(tcp)->ns->broker;
	struct stream *stream = broker->unanswered_count < CONNECTS_MAX ? stream_new(broker) : NULL;
	if (!stream)
		return -ENOBUFS;
	stream_attach(stream, tcp);
	struct endpoint to = tcp->inet.remote;
	if (ip_is_loopback(to.address))
		to = (struct endpoint){ gateway_address(ip_family(to.address)),
					broker_forwarded_port(broker->ns, to) };
	int err = launcher_tell(&(struct message){ .type = MESSAGE_CONNECT,
						   .stream = { stream->node.key, to.address, to.port } });
	broker->unanswered_count += !err;
	return err ? -ENETDOWN : 0;
}

/* The launcher has only begun to connect. How that ends shows on the descriptor. */
void broker_on_connected(struct launcher_listener *listener, struct message *event)
{
	struct broker *broker = container_of(listener, struct broker, connected);
	struct stream *stream =
		tree_entry(tree_find(&broker->streams, event->stream.id), struct stream, node);
	broker->unanswered_count--;
	if (!stream)
		return;
	if (!event->has_fd) {
		tcp_fail(stream->tcp, -event->result ?: ENFILE);
		return;
	}
	event->has_fd = false;
	stream->host.fd = event->fd;
	tune(stream, false);
	if (event->stream.check_name) {
		stream->check = (struct name_check){ broker->policy, stream->tcp->inet.remote.port };
		stream->cleared = 0;
	}
	watch_arm(&stream->host, POLLOUT);
}

static void brokered_detach(struct tcp_socket *tcp, bool reset)
{
	if (!tcp->link)
		return;
	if (reset)
		tune(tcp->link, true);
	stream_free(tcp->link);
}

size_t broker_unsent(const struct broker *broker)
{
	size_t size = 0;
	tree_for_each(stream, &broker->streams, struct stream, node)
		if (stream->tcp && stream->cleared)
			size += stream->tcp->sending.size;
	return size;
}

const struct tcp_transport tcp_brokered = {
	.connect = brokered_connect,
	.send = brokered_send,
	.receive = brokered_receive,
	.detach = brokered_detach,
	.changed = brokered_changed,
};
