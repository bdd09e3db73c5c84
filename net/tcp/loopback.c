/* TCP between two sockets of one namespace: bytes go straight from a send buffer to a receive buffer.
 * Once a connection is made, each socket's `link` is the other. */
#include "net/link/loopback.h"
#include "common/heap.h"
#include "net/broker/broker.h"
#include "net/tcp/transport.h"

enum { HOLD_BACK_MAX = 32768 }; /* stands in for a full segment */

/* A client that waits for room in a listener's queue. Until it is connected, it is the `link`. */
struct pending_connect {
	struct wait_entry entry;
	struct tcp_socket *client;
};

static void count_segment(const struct tcp_socket *from, size_t size)
{
	loopback_count(from->inet.socket.ns, from->inet.remote.address, IPPROTO_TCP,
		       sizeof(struct tcphdr) + size);
}

static void give_up(struct timer *stall_timer)
{
	struct tcp_socket *tcp = container_of(stall_timer, struct tcp_socket, stall_timer);
	AUTO(socket) held = socket_get(tcp_base(tcp));
	tcp_abort(tcp, ETIMEDOUT);
}

static void start_stall_timer(struct tcp_socket *tcp, uint64_t timeout_ms)
{
	tcp->stall_timer.fire = give_up;
	if (!timer_running(&tcp->stall_timer))
		timer_start(&tcp->stall_timer, deadline_after(timeout_ms * NS_PER_MS));
}

/* As long as Linux would go on sending its SYN, with twice the pause each time. */
static uint64_t connect_timeout_ms(const struct tcp_options *options)
{
	enum { FIRST_PAUSE_MS = 1000, PAUSE_MAX_MS = 120000 };
	uint64_t total_ms = 0, pause_ms = FIRST_PAUSE_MS;
	for (int tries = 0; tries <= options->syn_retries; tries++) {
		total_ms += pause_ms;
		pause_ms = MIN(pause_ms * 2, PAUSE_MAX_MS);
	}
	return MIN(total_ms, (uint64_t)options->user_timeout_ms ?: UINT64_MAX);
}

/* TCP_USER_TIMEOUT limits how long data may wait for a peer that takes none. */
static void watch_for_stall(struct tcp_socket *from, bool moved)
{
	bool waits = from->options.user_timeout_ms && from->sending.size;
	if (moved || !waits)
		timer_stop(&from->stall_timer);
	if (waits)
		start_stall_timer(from, from->options.user_timeout_ms);
}

static void join(struct tcp_socket *client, struct tcp_socket *server)
{
	timer_stop(&client->stall_timer);
	kfree(client->link);
	client->link = server;
	server->link = client;
	count_segment(server, 0); /* the rest of the handshake */
	count_segment(client, 0);
	tcp_established(client);
}

static void try_connect(struct wait_entry *entry, uint32_t events)
{
	struct tcp_socket *client = container_of(entry, struct pending_connect, entry)->client;
	struct endpoint here = client->inet.local, there = client->inet.remote;
	const struct interface *ingress = interface_owning(tcp_base(client)->ns, there.address);
	if (!ingress) { /* a route has led it here, and nothing is forwarded */
		tcp_fail(client, ETIMEDOUT);
		return;
	}
	struct tcp_socket *listener = tcp_find_listener(ingress, there, here);
	bool refused = listener && !tcp_takes_connection(listener, client->interface, there, here,
							 inet_ttl(&client->inet, there.address));
	if (tcp_wait_if_full(listener, refused, entry)) {
		start_stall_timer(client, connect_timeout_ms(&client->options));
		return;
	}
	if (!listener) {
		count_segment(client, 0);
		tcp_base(client)->ns->counters.tcp_resets_sent++;
		broker_explain_failure(tcp_base(client)->ns, there);
	}
	struct tcp_socket *server = listener ? tcp_admit(listener, client->interface, there, here) : NULL;
	if (server)
		join(client, server);
	else
		tcp_fail(client, listener ? ENOBUFS : ECONNREFUSED);
}

static int loopback_connect(struct tcp_socket *client, ip_t next_hop)
{
	struct endpoint there = client->inet.remote;
	if (broker_forwarded_port(tcp_base(client)->ns, there) &&
	    !tcp_find_listener(client->interface, there, client->inet.local))
		return tcp_brokered.connect(client, next_hop);
	struct pending_connect *pending = client->link = kalloc(sizeof *pending);
	if (!pending)
		return -ENOMEM;
	*pending = (struct pending_connect){ { .wake = try_connect }, client };
	count_segment(client, 0);
	try_connect(&pending->entry, 0);
	return 0;
}

static void move_bytes(struct tcp_socket *from, struct tcp_socket *to)
{
	if (from->held_back && from->sending.size < HOLD_BACK_MAX)
		return;
	tcp_mark_urgent(to, from->urgent_sent);
	size_t moved =
		stream_buffer_move(&to->received, &from->sending, to->received.size + tcp_receive_room(to));
	watch_for_stall(from, moved);
	if (!moved)
		return;
	count_segment(from, moved);
	tcp_sent(from); /* first, so that no timestamp has the bytes arrive before they left */
	tcp_arrived(to);
}

static void loopback_send(struct tcp_socket *from)
{
	struct tcp_socket *to = from->link;
	if (!to || !(from->sending.size || tcp_finishing(from)))
		return;
	if (tcp_filters(to) && !tcp_takes_data(to, from)) {
		watch_for_stall(from, false);
		return;
	}
	AUTO(socket) sender = socket_get(tcp_base(from));
	AUTO(socket) receiver = socket_get(tcp_base(to));
	if (from->sending.size && tcp_refuses_data(to)) {
		tcp_abort(to, ECONNRESET);
		return;
	}
	move_bytes(from, to);
	if (!from->sending.size && tcp_finishing(from)) {
		count_segment(from, 0);
		tcp_peer_finished(to);
		tcp_finish_acknowledged(from);
	}
}

static void loopback_receive(struct tcp_socket *to)
{
	if (to->link && tcp_base(to)->state != TCP_SYN_SENT)
		loopback_send(to->link);
}

/* Each side sends segments of the smaller of the two sizes, less the room that timestamps take. */
static void loopback_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
	const struct tcp_socket *peer = tcp->inet.socket.state == TCP_SYN_SENT ? NULL : tcp->link;
	if (!peer)
		return;
	uint32_t limit = MIN((uint32_t)tcp->options.max_segment ?: UINT32_MAX,
			     (uint32_t)peer->options.max_segment ?: UINT32_MAX);
	info->tcpi_snd_mss = info->tcpi_rcv_mss = MIN(info->tcpi_advmss, limit - TCPOLEN_TSTAMP_APPA);
}

static void loopback_detach(struct tcp_socket *tcp, bool reset)
{
	timer_stop(&tcp->stall_timer);
	if (tcp_base(tcp)->state == TCP_SYN_SENT) {
		struct pending_connect *pending = tcp->link;
		if (pending)
			wait_remove(&pending->entry);
		kfree(pending);
		return;
	}
	struct tcp_socket *peer = tcp->link;
	if (!peer)
		return;
	peer->link = NULL;
	if (!reset)
		return;
	count_segment(tcp, 0);
	tcp_base(tcp)->ns->counters.tcp_resets_sent++;
	tcp_reset_by_peer(peer);
}

const struct tcp_transport tcp_loopback = {
	.connect = loopback_connect,
	.send = loopback_send,
	.receive = loopback_receive,
	.detach = loopback_detach,
	.describe = loopback_describe,
	.changed = loopback_receive, /* the receive buffer may have grown */
};
