/* TCP's passive open: answers the SYNs that come to a listener. A socket is made only once the handshake is
 * complete, so a flood of SYNs costs small records, and those push out the oldest. */
#include "net/tcp/wire/minisock.h"
#include "net/tcp/wire/tcb.h"

static void repeat(struct minisock *mini)
{
	mini->repeats++;
	negotiated_queue_syn(&mini->negotiated, true);
}

static void on_no_ack(struct timer *timer)
{
	struct minisock *mini = container_of(timer, struct minisock, timer);
	struct wire *wire = mini->negotiated.path.wire;
	if (mini->repeats >= wire->interface->ns->settings.tcp_syn_ack_retries) {
		minisock_free(mini);
		return;
	}
	repeat(mini);
	timer_start(timer, wire_now(wire) + (RTO_INITIAL_NS << MIN(mini->repeats, 7)));
	wire_flush(wire);
}

static int open_half(struct wire *wire, struct tcp_socket *listener, struct endpoint local,
		     struct endpoint remote, const struct segment *syn)
{
	struct tcp_negotiated negotiated;
	struct net_ns *ns = wire->interface->ns;
	size_t limit = MIN(ns->settings.tcp_half_open_max, TCP_HALF_OPEN_MAX);
	bool flooded = wire->tcp.half_open.count >= limit;
	ns->counters.tcp_listen_overflows += tcp_listener_full(listener);
	int err = tcp_listener_full(listener) || (flooded && !ns->settings.tcp_survives_floods)
			  ? -ENOBUFS
			  : negotiated_offer(&negotiated, wire, listener, local, remote);
	if (err)
		return err;
	negotiated_agree(&negotiated, syn);
	wire->interface->received.drops += flooded;
	if (!minisock_new(&wire->tcp.half_open, limit, &negotiated, on_no_ack, RTO_INITIAL_NS))
		return -ENOMEM;
	negotiated_queue_syn(&negotiated, true);
	return 0;
}

/* With no room in the queue the connection stays half open, and the peer's next segment tries again. */
static int open_fully(struct minisock *mini, struct tcp_socket *listener, struct endpoint local,
		      struct endpoint remote, const struct segment *segment)
{
	struct tcb *tcb = tcp_listener_full(listener) ? NULL : tcb_new(&mini->negotiated);
	if (!tcb)
		return -ENOBUFS;
	tcb->tcp = tcp_admit(listener, mini->negotiated.path.wire->interface, local, remote);
	if (!tcb->tcp) {
		tcb_free(tcb);
		return -ENOMEM;
	}
	tcb->tcp->link = tcb;
	tcb_start(tcb, segment, mini->repeats ? 0 : mini->sent_at);
	minisock_free(mini);
	return tcb_receive(tcb, segment);
}

int listen_receive(const struct ip_packet *packet, const struct segment *segment)
{
	struct wire *wire = packet->wire;
	struct endpoint local = { packet->to, segment->to_port },
			remote = { packet->from, segment->from_port };
	struct minisock *mini = minisock_find(&wire->tcp.half_open, wire, local, remote);
	struct tcp_socket *listener = tcp_find_listener(wire->interface, local, remote);
	uint32_t at = mini ? segment->seq - mini->negotiated.peer_base : 0;
	if (segment->flags & TH_RST) {
		if (!at)
			minisock_free(mini);
		return 0;
	}
	if (!listener || (segment->flags & TH_ACK && (!mini || segment->ack != mini->negotiated.own_base))) {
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
		if (tcp_listener_full(listener) && wire->interface->ns->settings.tcp_abort_on_overflow) {
			minisock_free(mini);
			tcp_wire_refuse(packet, segment);
			return -ENOBUFS;
		}
		return at <= mini->negotiated.first_window
			       ? open_fully(mini, listener, local, remote, segment)
			       : -ERANGE;
	default:
		return -ENOTCONN;
	}
}
