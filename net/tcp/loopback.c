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

static void join(struct tcp_socket *client, struct tcp_socket *server)
{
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
	if (tcp_wait_if_full(listener, entry))
		return;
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
	if (!moved)
		return;
	count_segment(from, moved);
	tcp_arrived(to);
	tcp_sent(from);
}

static void loopback_send(struct tcp_socket *from)
{
	struct tcp_socket *to = from->link;
	if (!to || !(from->sending.size || tcp_finishing(from)))
		return;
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

static void loopback_detach(struct tcp_socket *tcp, bool reset)
{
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
	.changed = loopback_receive, /* the receive buffer may have grown */
};
