/* The passive open. A socket is made only once the handshake is complete, so a flood of SYNs costs small
 * records, and those push out the oldest. */
#include "net/tcp/wire/flow.h"
#include "net/tcp/wire/minisock.h"

enum { SYN_ACK_REPEATS_MAX = 5 };

static void repeat(struct minisock *mini)
{
	mini->repeats++;
	terms_queue_syn(&mini->terms, true);
}

static void on_no_ack(struct timer *timer)
{
	struct minisock *mini = container_of(timer, struct minisock, timer);
	struct wire *wire = mini->terms.path.wire;
	if (mini->repeats >= SYN_ACK_REPEATS_MAX) {
		minisock_free(mini);
		return;
	}
	repeat(mini);
	timer_start(timer, wire_now(wire) + (RTO_INITIAL_NS << mini->repeats));
	wire_flush(wire);
}

static int open_half(struct wire *wire, struct tcp_socket *listener, struct endpoint local,
		     struct endpoint remote, const struct segment *syn)
{
	struct terms terms;
	int err = tcp_listener_full(listener) ? -ENOBUFS : terms_offer(&terms, wire, listener, local, remote);
	if (err)
		return err;
	terms_agree(&terms, syn);
	wire->interface->received.drops += wire->tcp.half_open.count == TCP_HALF_OPEN_MAX;
	if (!minisock_new(&wire->tcp.half_open, TCP_HALF_OPEN_MAX, &terms, on_no_ack, RTO_INITIAL_NS))
		return -ENOMEM;
	terms_queue_syn(&terms, true);
	return 0;
}

/* With no room in the queue the connection stays half open, and the peer's next segment tries again. */
static int open_fully(struct minisock *mini, struct tcp_socket *listener, struct endpoint local,
		      struct endpoint remote, const struct segment *segment)
{
	struct flow *flow = tcp_listener_full(listener) ? NULL : flow_new(&mini->terms);
	if (!flow)
		return -ENOBUFS;
	flow->tcp = tcp_admit(listener, mini->terms.path.wire->interface, local, remote);
	if (!flow->tcp) {
		flow_free(flow);
		return -ENOMEM;
	}
	flow->tcp->link = flow;
	flow_start(flow, segment, mini->repeats ? 0 : mini->sent_at);
	minisock_free(mini);
	return flow_receive(flow, segment);
}

int listen_receive(const struct ip_packet *packet, const struct segment *segment)
{
	struct wire *wire = packet->wire;
	struct endpoint local = { packet->to, segment->to_port },
			remote = { packet->from, segment->from_port };
	struct minisock *mini = minisock_find(&wire->tcp.half_open, wire, local, remote);
	struct tcp_socket *listener = tcp_find_listener(wire->interface, local, remote);
	uint32_t at = mini ? segment->seq - mini->terms.peer_base : 0;
	if (segment->flags & TH_RST) {
		if (!at)
			minisock_free(mini);
		return 0;
	}
	if (!listener || (segment->flags & TH_ACK && (!mini || segment->ack != mini->terms.own_base))) {
		tcp_wire_refuse(packet, segment);
		return 0;
	}
	switch (segment->flags & (TH_SYN | TH_ACK)) {
	case TH_SYN:
		if (segment->flags & TH_FIN)
			return -EBADMSG;
		if (!mini)
			return open_half(wire, listener, local, remote, segment);
		repeat(mini); /* if the SYN is not the first one again, the peer answers with a reset */
		return 0;
	case TH_ACK:
		return at <= mini->terms.first_window ? open_fully(mini, listener, local, remote, segment)
						      : -ERANGE;
	default:
		return -ENOTCONN;
	}
}
