/* TCP input: processes a segment by RFC 9293 section 3.10.7, with the checks of RFC 5961 and 7323. */
#include "net/tcp/wire/tcb.h"

#define CHALLENGE_INTERVAL_NS (500 * NS_PER_MS)
#define STAMP_LIFETIME_NS (24 * 86400 * NS_PER_SEC)

int tcb_receive_opening(struct tcb *tcb, const struct ip_packet *packet, const struct segment *segment)
{
	bool acknowledges = segment->flags & TH_ACK;
	if (acknowledges && segment->ack != tcb->negotiated.own_base) {
		tcp_wire_refuse(packet, segment);
		return -ERANGE;
	}
	if (segment->flags & TH_RST) {
		if (acknowledges || (tcb->simultaneous_open && segment->seq == tcb->negotiated.peer_base))
			tcp_reset_by_peer(tcb->tcp);
		return 0;
	}
	if (segment->flags & TH_SYN)
		negotiated_agree(&tcb->negotiated, segment);
	else if (!tcb->simultaneous_open || !acknowledges)
		return -ENOTCONN;
	if (!acknowledges) {
		tcb->simultaneous_open = true;
		negotiated_queue_syn(&tcb->negotiated, true);
		return 0;
	}
	tcb_start(tcb, segment, tcb->backoff ? 0 : tcb->sent_at);
	tcb->ack_due = true;
	tcp_established(tcb->tcp);
	return segment->flags & TH_SYN ? 0 : tcb_receive(tcb, segment);
}

/* Sends a challenge ACK (RFC 5961). The rate limit prevents an ACK loop. It is kept for each connection, so
 * that it shows an attacker nothing of other connections. */
static int challenge(struct tcb *tcb, const struct segment *segment)
{
	uint64_t now = tcb_now(tcb);
	bool is_data = segment_length(segment) && !(segment->flags & (TH_SYN | TH_RST));
	if (!is_data && tcb->challenged_at && now - tcb->challenged_at < CHALLENGE_INTERVAL_NS)
		return 0;
	if (!is_data)
		tcb->challenged_at = now;
	tcb_send_ack(tcb);
	return 0;
}

static int take_reset(struct tcb *tcb, const struct segment *segment, int64_t at)
{
	/* After its FIN, some peers give the FIN's number again. */
	if (at == tcb->expected || (tcb->tcp->peer_finished && at == tcb->fin_position))
		tcp_reset_by_peer(tcb->tcp);
	else if (at > tcb->expected && at <= tcb->receive_edge)
		challenge(tcb, segment);
	return 0;
}

static bool stamp_is_old(const struct tcb *tcb, const struct segment *segment)
{
	return tcb->negotiated.stamps && segment->has_stamps &&
	       serial_before(segment->stamp, tcb->negotiated.peer_stamp) &&
	       tcb_now(tcb) - tcb->stamp_heard_at < STAMP_LIFETIME_NS;
}

/* Returns whether the peer's window has moved. */
static bool take_window(struct tcb *tcb, const struct segment *segment, int64_t at, int64_t ack)
{
	uint32_t window = segment->window << tcb->negotiated.peer_scale;
	int64_t before = tcb->send_edge;
	if (ack > tcb->unacknowledged || at > tcb->edge_told_at ||
	    (at == tcb->edge_told_at && ack + window > before)) {
		tcb->edge_told_at = at;
		tcb->send_edge = ack + window;
		tcb->peer_window_max = MAX(tcb->peer_window_max, window);
	}
	return tcb->send_edge != before;
}

static void take_in_order(struct tcb *tcb, struct reader bytes)
{
	struct tcp_socket *tcp = tcb->tcp;
	bool fills_hole = tcb->reorder.count;
	stream_buffer_adopt(&tcp->received, tcb_wire(tcb)->arriving, bytes.next, bytes.left);
	reorder_drain(&tcb->reorder, &tcp->received);
	tcb->expected = stream_buffer_end(&tcp->received);
	tcb->data_heard_at = tcb->heard_at;
	tcb_wire(tcb)->reader_polls |= tcb->heard_at < tcb->read_fast_until;
	if (fills_hole || tcb->expected - tcb->acknowledged > tcb->mss || !tcb->interactive)
		tcb->ack_due = true;
	else if (!tcb->deadlines[TCB_TIMER_ACK])
		tcb->deadlines[TCB_TIMER_ACK] = tcb->heard_at + ACK_DELAY_NS;
	tcp_arrived(tcp);
}

/* The segment starts within the window, or reaches into it. */
static int take_text(struct tcb *tcb, const struct segment *segment, int64_t at)
{
	struct reader bytes = segment->payload;
	int64_t end = at + bytes.left, limit = tcb->fin_position < 0 ? tcb->receive_edge : tcb->fin_position;
	if (segment->flags & TH_FIN && end <= limit && end >= tcb->expected && tcb->fin_position < 0)
		tcb->fin_position = end;
	if (end > limit) {
		bytes.left -= MIN(end - limit, (int64_t)bytes.left);
		tcb->ack_due = true;
	}
	if (at < tcb->expected && segment->payload.left) {
		tcb->duplicate = (struct span){ at, MIN(end, tcb->expected) };
		tcb->ack_due = true;
		reader_skip(&bytes, MIN(tcb->expected - at, (int64_t)bytes.left));
	}
	if (at <= tcb->expected) {
		uint64_t echoed_ns =
			bytes.left >= tcb->mss ? negotiated_echo_age_ns(&tcb->negotiated, segment) : FOREVER;
		if (echoed_ns < RTO_INITIAL_NS)
			tcb->echo_rtt_ns = (7 * tcb->echo_rtt_ns + echoed_ns) / 8;
		if (bytes.left)
			take_in_order(tcb, bytes);
		return 0;
	}
	ssize_t added = bytes.left ? reorder_add(&tcb->reorder, at, bytes) : 0;
	if (bytes.left && !added)
		tcb->duplicate = (struct span){ at, at + bytes.left };
	if (segment_length(segment))
		tcb_send_ack(tcb); /* one for each, since a sender without SACK counts them */
	return MIN(added, 0);
}

static int take_acceptable(struct tcb *tcb, const struct segment *segment, int64_t at, int64_t ack)
{
	struct tcp_socket *tcp = tcb->tcp;
	tcb->heard_at = tcb_now(tcb);
	if (tcb->negotiated.stamps && segment->has_stamps && at <= tcb->acknowledged) {
		tcb->negotiated.peer_stamp = segment->stamp;
		tcb->stamp_heard_at = tcb->heard_at;
	}
	tcb_schedule(tcb);
	if (ack >= tcb->unacknowledged) {
		bool moved = take_window(tcb, segment, at, ack);
		tcb_take_ack(tcb, segment, ack,
			     ack == tcb->unacknowledged && !moved && !segment_length(segment));
	}
	if (tcp_finishing(tcp) && tcb->unacknowledged == tcb_end(tcb)) {
		tcp_finish_acknowledged(tcp);
		if (!tcp->transport)
			return 0;
	}
	if (tcp->peer_finished) {
		tcb->ack_due |= segment_length(segment);
		return 0;
	}
	if (segment->payload.left && at + (int64_t)segment->payload.left > tcb->expected &&
	    tcp_refuses_data(tcp)) {
		tcp_abort(tcp, ECONNRESET);
		return 0;
	}
	if (segment->flags & TH_URG && at + segment->urgent > 0)
		tcp_mark_urgent(tcp, at + segment->urgent);
	int err = take_text(tcb, segment, at);
	if (tcb->fin_position >= 0 && tcb->expected >= tcb->fin_position) {
		tcb->fin_position = tcb->expected++;
		tcb->ack_due = true;
		reorder_clear(&tcb->reorder);
		tcp_peer_finished(tcp);
	}
	return err;
}

int tcb_receive(struct tcb *tcb, const struct segment *segment)
{
	int64_t at = position_near(tcb->expected, tcb->negotiated.peer_base, segment->seq);
	int64_t ack = position_near(tcb->unacknowledged, tcb->negotiated.own_base, segment->ack);
	int64_t end = at + segment_length(segment);
	AUTO(socket) held = socket_get(tcp_base(tcb->tcp));
	if (segment->flags & TH_RST)
		return take_reset(tcb, segment, at);
	if (end < tcb->expected && segment->payload.left)
		tcb->duplicate = (struct span){ at, end };
	if (segment->flags & TH_SYN || end < tcb->expected || at > MAX(tcb->receive_edge, tcb->expected) ||
	    stamp_is_old(tcb, segment))
		return challenge(tcb, segment);
	if (!(segment->flags & TH_ACK))
		return -EBADMSG;
	if (ack > tcb->next || ack < tcb->unacknowledged - MIN(tcb->peer_window_max, tcb->unacknowledged))
		return challenge(tcb, segment);
	return take_acceptable(tcb, segment, at, ack);
}
