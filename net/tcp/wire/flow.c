/* The life of a flow, and what its socket asks of it. */
#include "net/tcp/wire/flow.h"

#include "common/heap.h"
#include "net/tcp/wire/minisock.h"

enum { MSS_FLOOR = 48 }; /* leaves a payload beside the longest options */
#define TUNING_PERIOD_MIN_NS NS_PER_MS

struct flow *flow_new(const struct terms *terms)
{
	struct flow *flow = kalloc(sizeof *flow);
	if (!flow)
		return NULL;
	struct tcp_wire_state *state = &terms->path.wire->tcp;
	flow->terms = *terms;
	flow->timer.fire = flow_on_timer;
	flow->unacknowledged = SYN_POSITION;
	flow->congestion = congestion_new();
	flow->fin_position = -1;
	flow->reorder.quota = &state->reordered_bytes;
	list_append(&state->flows, &flow->link);
	return flow;
}

void flow_free(struct flow *flow)
{
	timer_stop(&flow->timer);
	list_remove(&flow->link);
	list_remove(&flow->due_link);
	scoreboard_clear(&flow->board);
	reorder_clear(&flow->reorder);
	kfree(flow);
}

static uint32_t mss_for(const struct terms *terms)
{
	int limit = MIN((int)ip_path_room(&terms->path) - (int)sizeof(struct tcphdr),
			MIN(terms->own_mss, terms->peer_mss));
	return MAX(limit - (terms->stamps ? STAMPS_SIZE : 0), MSS_FLOOR);
}

static void read_options(struct flow *flow)
{
	const struct tcp_socket *tcp = flow->tcp;
	flow->terms.path.ttl = inet_ttl(&tcp->inet, flow->terms.path.to);
	flow->terms.path.tos = inet_tos(&tcp->inet, flow->terms.path.to);
	flow->congestion.reno = !strcmp(tcp->options.congestion, "reno");
}

void flow_start(struct flow *flow, const struct segment *segment, uint64_t syn_sent_at)
{
	uint64_t now = flow_now(flow);
	flow->unacknowledged = 0;
	flow->send_edge = flow->peer_window_max = segment->window
						  << (segment->flags & TH_SYN ? 0 : flow->terms.peer_scale);
	flow->edge_told_at = SYN_POSITION;
	flow->receive_edge = flow->terms.first_window;
	flow->mss = mss_for(&flow->terms);
	flow->backoff = flow->unanswered = 0;
	flow->alarms[ALARM_RETRANSMIT] = 0;
	flow->heard_at = flow->stamp_heard_at = flow->sent_at = flow->tuned_at = now;
	if (syn_sent_at)
		flow_take_rtt(flow, MAX(now - syn_sent_at, 1));
	read_options(flow);
	flow_schedule(flow);
}

/* What was too large is sent again at once, and is no sign of congestion. */
void flow_fit_path(struct flow *flow)
{
	if (flow_opening(flow) || mss_for(&flow->terms) >= flow->mss)
		return;
	flow->mss = mss_for(&flow->terms);
	scoreboard_change_all(&flow->board, FLIGHT_UNDER_WAY, FLIGHT_LOST);
	flow_schedule(flow);
}

void flow_schedule(struct flow *flow)
{
	if (!list_linked(&flow->due_link))
		list_append(&flow_wire(flow)->tcp.due, &flow->due_link);
}

void tcp_wire_answer(struct wire *wire)
{
	for (struct flow *flow; (flow = list_first(&wire->tcp.due, struct flow, due_link));) {
		list_remove(&flow->due_link);
		flow_output(flow);
	}
}

size_t tcp_wire_unsent(const struct wire *wire)
{
	size_t size = 0;
	list_for_each(flow, &wire->tcp.flows, struct flow, link)
		size += flow_opening(flow) ? 0 : flow_end(flow) - flow->unacknowledged;
	return size;
}

void tcp_wire_halt(struct wire *wire)
{
	list_for_each_safe(flow, &wire->tcp.flows, struct flow, link)
		if (tcp_base(flow->tcp)->state != TCP_FIN_WAIT2)
			tcp_abort(flow->tcp, ECONNABORTED);
}

static int wire_connect(struct tcp_socket *tcp, ip_t next_hop)
{
	struct wire *wire = tcp->interface->data;
	struct terms terms;
	int err = terms_offer(&terms, wire, tcp, tcp->inet.local, tcp->inet.remote);
	struct flow *flow = tcp->link = err ? NULL : flow_new(&terms);
	if (!flow)
		return err ?: -ENOMEM;
	/* The new connection's timestamps keep the old one's segments out. */
	minisock_free(minisock_find(&wire->tcp.time_wait, wire, tcp->inet.local, tcp->inet.remote));
	flow->tcp = tcp;
	flow->sent_at = flow->stalled_since = wire_now(wire);
	flow->alarms[ALARM_RETRANSMIT] = flow->sent_at + RTO_INITIAL_NS;
	flow_set_alarms(flow);
	terms_queue_syn(&terms, false);
	wire_flush(wire);
	return 0;
}

static void wire_send(struct tcp_socket *tcp)
{
	flow_output(tcp->link);
	wire_flush(flow_wire(tcp->link));
}

/* The buffer grows to twice what the guest reads in a round trip, so that it never holds the peer back. */
static void tune_buffer(struct flow *flow)
{
	struct socket *s = tcp_base(flow->tcp);
	uint64_t now = flow_now(flow);
	if (now - flow->tuned_at < MAX(MAX(flow->srtt_ns, flow->echo_rtt_ns), TUNING_PERIOD_MIN_NS))
		return;
	uint64_t wanted = 2 * (flow->tcp->received.start - flow->tuned_position);
	int allowed = MIN(wanted, (uint64_t)s->ns->settings.receive_buffer_max);
	if (!s->options.receive_buffer_fixed && !heap_is_tight())
		s->options.receive_buffer = MAX(s->options.receive_buffer, allowed);
	flow->tuned_at = now;
	flow->tuned_position = flow->tcp->received.start;
}

static void wire_receive_more(struct tcp_socket *tcp)
{
	struct flow *flow = tcp->link;
	tune_buffer(flow);
	if (!flow_opening(flow) && flow_window_worth_telling(flow)) {
		flow_send_ack(flow);
		wire_flush(flow_wire(flow));
	}
}

static void wire_changed(struct tcp_socket *tcp)
{
	struct flow *flow = tcp->link;
	read_options(flow);
	flow->ack_due |= !flow_opening(flow) && flow_window_worth_telling(flow);
	wire_send(tcp);
}

static void wire_detach(struct tcp_socket *tcp, bool reset)
{
	struct flow *flow = tcp->link;
	if (!flow)
		return;
	bool both_finished =
		tcp->peer_finished && flow->unacknowledged > (int64_t)stream_buffer_end(&tcp->sending);
	if (reset && !flow_opening(flow)) {
		int64_t at = MIN(flow->next, flow->send_edge);
		terms_queue(&flow->terms, terms_segment(&flow->terms, TH_RST | TH_ACK, at, flow->expected));
	} else if (both_finished) {
		if (flow->acknowledged < flow->expected)
			flow_send_ack(flow);
		if (tcp_base(tcp)->state != TCP_LAST_ACK)
			time_wait_enter(&flow->terms, flow->next, flow->expected);
	}
	wire_flush(flow_wire(flow));
	flow_free(flow);
}

static void wire_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
	static const uint8_t states[] = {
		TCP_CA_Open, [RECOVERY_FAST] = TCP_CA_Recovery, [RECOVERY_TIMEOUT] = TCP_CA_Loss
	};
	const struct flow *flow = tcp->link;
	const struct terms *terms = &flow->terms;
	info->tcpi_rto = flow_rto_ns(flow) / NS_PER_US;
	info->tcpi_backoff = flow->backoff;
	info->tcpi_retransmits = flow->unanswered;
	info->tcpi_total_retrans = flow->retransmissions;
	if (flow_opening(flow))
		return;
	info->tcpi_ca_state = states[flow->recovery];
	info->tcpi_options = terms->stamps * TCPI_OPT_TIMESTAMPS | terms->sack * TCPI_OPT_SACK |
			     terms->scaling * TCPI_OPT_WSCALE;
	info->tcpi_snd_wscale = terms->peer_scale;
	info->tcpi_rcv_wscale = terms->scaling * OWN_WINDOW_SCALE;
	info->tcpi_snd_mss = flow->mss;
	info->tcpi_pmtu = path_mtu(flow_wire(flow), terms->path.to);
	info->tcpi_unacked = howmany(flow->next - flow->unacknowledged, flow->mss);
	info->tcpi_sacked = howmany(flow->board.bytes[FLIGHT_ARRIVED], flow->mss);
	info->tcpi_lost = howmany(flow->board.bytes[FLIGHT_LOST], flow->mss);
	info->tcpi_rtt = flow->srtt_ns / NS_PER_US;
	info->tcpi_rttvar = flow->rtt_variance_ns / NS_PER_US;
	info->tcpi_snd_cwnd = flow->congestion.window;
	info->tcpi_snd_ssthresh = flow->congestion.threshold;
	info->tcpi_last_data_sent = (flow_now(flow) - flow->sent_at) / NS_PER_MS;
	info->tcpi_last_ack_recv = (flow_now(flow) - flow->heard_at) / NS_PER_MS;
}

const struct tcp_transport tcp_wire = {
	.connect = wire_connect,
	.send = wire_send,
	.receive = wire_receive_more,
	.detach = wire_detach,
	.changed = wire_changed,
	.describe = wire_describe,
};
