/* A segment arrives: RFC 9293 section 3.10.7, with the checks of RFC 5961 and RFC 7323. */
#include "net/tcp/wire/flow.h"

#define CHALLENGE_INTERVAL_NS (500 * NS_PER_MS)
#define STAMP_LIFETIME_NS (24 * 86400 * NS_PER_SEC)

int flow_receive_opening(struct flow *flow, const struct ip_packet *packet, const struct segment *segment)
{
	bool acknowledges = segment->flags & TH_ACK;
	if (acknowledges && segment->ack != flow->terms.own_base) {
		tcp_wire_refuse(packet, segment);
		return -ERANGE;
	}
	if (segment->flags & TH_RST) {
		if (acknowledges || (flow->crossed && segment->seq == flow->terms.peer_base))
			tcp_reset_by_peer(flow->tcp);
		return 0;
	}
	if (segment->flags & TH_SYN)
		terms_agree(&flow->terms, segment);
	else if (!flow->crossed || !acknowledges)
		return -ENOTCONN;
	if (!acknowledges) {
		flow->crossed = true;
		terms_queue_syn(&flow->terms, true);
		return 0;
	}
	flow_start(flow, segment, flow->backoff ? 0 : flow->sent_at);
	flow->ack_due = true;
	tcp_established(flow->tcp);
	return segment->flags & TH_SYN ? 0 : flow_receive(flow, segment);
}

/* Tells the peer where we are. The limit, which is the connection's own, ends a duel of ACKs, and shows a
 * stranger nothing of other connections. */
static int challenge(struct flow *flow, const struct segment *segment)
{
	uint64_t now = flow_now(flow);
	bool is_data = segment_length(segment) && !(segment->flags & (TH_SYN | TH_RST));
	if (!is_data && flow->challenged_at && now - flow->challenged_at < CHALLENGE_INTERVAL_NS)
		return 0;
	if (!is_data)
		flow->challenged_at = now;
	flow_send_ack(flow);
	return 0;
}

static int take_reset(struct flow *flow, const struct segment *segment, int64_t at)
{
	/* After its FIN, some peers give the FIN's number again. */
	if (at == flow->expected || (flow->tcp->peer_finished && at == flow->fin_position))
		tcp_reset_by_peer(flow->tcp);
	else if (at > flow->expected && at <= flow->receive_edge)
		challenge(flow, segment);
	return 0;
}

static bool stamp_is_old(const struct flow *flow, const struct segment *segment)
{
	return flow->terms.stamps && segment->has_stamps &&
	       serial_before(segment->stamp, flow->terms.peer_stamp) &&
	       flow_now(flow) - flow->stamp_heard_at < STAMP_LIFETIME_NS;
}

/* Returns whether the peer's window has moved. */
static bool take_window(struct flow *flow, const struct segment *segment, int64_t at, int64_t ack)
{
	uint32_t window = segment->window << flow->terms.peer_scale;
	int64_t before = flow->send_edge;
	if (ack > flow->unacknowledged || at > flow->edge_told_at ||
	    (at == flow->edge_told_at && ack + window > before)) {
		flow->edge_told_at = at;
		flow->send_edge = ack + window;
		flow->peer_window_max = MAX(flow->peer_window_max, window);
	}
	return flow->send_edge != before;
}

static void take_in_order(struct flow *flow, struct reader bytes)
{
	struct tcp_socket *tcp = flow->tcp;
	bool fills_hole = flow->reorder.count;
	stream_buffer_append(&tcp->received, bytes.next, bytes.left);
	reorder_drain(&flow->reorder, &tcp->received);
	flow->expected = stream_buffer_end(&tcp->received);
	flow->data_heard_at = flow->heard_at;
	if (fills_hole || flow->expected - flow->acknowledged > flow->mss || !flow->interactive)
		flow->ack_due = true;
	else if (!flow->alarms[ALARM_ACK])
		flow->alarms[ALARM_ACK] = flow->heard_at + ACK_DELAY_NS;
	tcp_arrived(tcp);
}

/* The segment starts within the window, or reaches into it. */
static int take_text(struct flow *flow, const struct segment *segment, int64_t at)
{
	struct reader bytes = segment->payload;
	int64_t end = at + bytes.left,
		limit = flow->fin_position < 0 ? flow->receive_edge : flow->fin_position;
	if (segment->flags & TH_FIN && end <= limit && end >= flow->expected && flow->fin_position < 0)
		flow->fin_position = end;
	if (end > limit) {
		bytes.left -= MIN(end - limit, (int64_t)bytes.left);
		flow->ack_due = true;
	}
	if (at < flow->expected && segment->payload.left) {
		flow->duplicate = (struct span){ at, MIN(end, flow->expected) };
		flow->ack_due = true;
		reader_skip(&bytes, MIN(flow->expected - at, (int64_t)bytes.left));
	}
	if (at <= flow->expected) {
		uint64_t echoed_ns =
			bytes.left >= flow->mss ? terms_echo_age_ns(&flow->terms, segment) : FOREVER;
		if (echoed_ns < RTO_INITIAL_NS)
			flow->echo_rtt_ns = (7 * flow->echo_rtt_ns + echoed_ns) / 8;
		if (bytes.left)
			take_in_order(flow, bytes);
		return 0;
	}
	ssize_t added = bytes.left ? reorder_add(&flow->reorder, at, bytes) : 0;
	if (bytes.left && !added)
		flow->duplicate = (struct span){ at, at + bytes.left };
	if (segment_length(segment))
		flow_send_ack(flow); /* one for each, since a sender without SACK counts them */
	return MIN(added, 0);
}

static int take_acceptable(struct flow *flow, const struct segment *segment, int64_t at, int64_t ack)
{
	struct tcp_socket *tcp = flow->tcp;
	flow->heard_at = flow_now(flow);
	if (flow->terms.stamps && segment->has_stamps && at <= flow->acknowledged) {
		flow->terms.peer_stamp = segment->stamp;
		flow->stamp_heard_at = flow->heard_at;
	}
	flow_schedule(flow);
	if (ack >= flow->unacknowledged) {
		bool moved = take_window(flow, segment, at, ack);
		flow_take_ack(flow, segment, ack,
			      ack == flow->unacknowledged && !moved && !segment_length(segment));
	}
	if (tcp_finishing(tcp) && flow->unacknowledged == flow_end(flow)) {
		tcp_finish_acknowledged(tcp);
		if (!tcp->transport)
			return 0;
	}
	if (tcp->peer_finished) {
		flow->ack_due |= segment_length(segment);
		return 0;
	}
	if (segment->payload.left && at + (int64_t)segment->payload.left > flow->expected &&
	    tcp_refuses_data(tcp)) {
		tcp_abort(tcp, ECONNRESET);
		return 0;
	}
	if (segment->flags & TH_URG && at + segment->urgent > 0)
		tcp_mark_urgent(tcp, at + segment->urgent);
	int err = take_text(flow, segment, at);
	if (flow->fin_position >= 0 && flow->expected >= flow->fin_position) {
		flow->fin_position = flow->expected++;
		flow->ack_due = true;
		reorder_clear(&flow->reorder);
		tcp_peer_finished(tcp);
	}
	return err;
}

int flow_receive(struct flow *flow, const struct segment *segment)
{
	int64_t at = position_near(flow->expected, flow->terms.peer_base, segment->seq);
	int64_t ack = position_near(flow->unacknowledged, flow->terms.own_base, segment->ack);
	int64_t end = at + segment_length(segment);
	AUTO(socket) held = socket_get(tcp_base(flow->tcp));
	if (segment->flags & TH_RST)
		return take_reset(flow, segment, at);
	if (end < flow->expected && segment->payload.left)
		flow->duplicate = (struct span){ at, end };
	if (segment->flags & TH_SYN || end < flow->expected || at > MAX(flow->receive_edge, flow->expected) ||
	    stamp_is_old(flow, segment))
		return challenge(flow, segment);
	if (!(segment->flags & TH_ACK))
		return -EBADMSG;
	if (ack > flow->next || ack < flow->unacknowledged - MIN(flow->peer_window_max, flow->unacknowledged))
		return challenge(flow, segment);
	return take_acceptable(flow, segment, at, ack);
}
