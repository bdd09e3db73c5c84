/* Creates and frees TCP control blocks, and implements net/tcp/transport.h with them. */
#include "net/tcp/wire/tcb.h"

#include "common/heap.h"
#include "net/tcp/wire/minisock.h"

enum { MSS_FLOOR = 48 }; /* leaves a payload beside the longest options */
enum { FAST_READ_BYTES_PER_US = 500 };
#define TUNING_PERIOD_MIN_NS (200 * NS_PER_US)

struct tcb *tcb_new(const struct tcp_negotiated *negotiated)
{
	struct tcb *tcb = kalloc(sizeof *tcb);
	if (!tcb)
		return NULL;
	struct tcp_wire_state *state = &negotiated->path.wire->tcp;
	tcb->negotiated = *negotiated;
	tcb->timer.fire = tcb_on_timer;
	tcb->unacknowledged = SYN_POSITION;
	tcb->congestion = congestion_new();
	tcb->fin_position = -1;
	tcb->reorder.quota = &state->reordered_bytes;
	list_append(&state->tcbs, &tcb->link);
	return tcb;
}

void tcb_free(struct tcb *tcb)
{
	timer_stop(&tcb->timer);
	list_remove(&tcb->link);
	list_remove(&tcb->due_link);
	scoreboard_clear(&tcb->board);
	reorder_clear(&tcb->reorder);
	kfree(tcb);
}

static uint32_t mss_for(const struct tcp_negotiated *negotiated)
{
	int limit = MIN((int)ip_path_room(&negotiated->path) - (int)sizeof(struct tcphdr),
			MIN(negotiated->own_mss, negotiated->peer_mss));
	return MAX(limit - (negotiated->stamps ? STAMPS_SIZE : 0), MSS_FLOOR);
}

static void read_options(struct tcb *tcb)
{
	const struct tcp_socket *tcp = tcb->tcp;
	tcb->negotiated.path.ttl = inet_ttl(&tcp->inet, tcb->negotiated.path.to);
	tcb->negotiated.path.tos = inet_tos(&tcp->inet, tcb->negotiated.path.to);
	tcb->congestion.reno = !strcmp(tcp->options.congestion, "reno");
}

void tcb_start(struct tcb *tcb, const struct segment *segment, uint64_t syn_sent_at)
{
	uint64_t now = tcb_now(tcb);
	tcb->unacknowledged = 0;
	tcb->send_edge = tcb->peer_window_max = segment->window
						<< (segment->flags & TH_SYN ? 0 : tcb->negotiated.peer_scale);
	tcb->edge_told_at = SYN_POSITION;
	tcb->receive_edge = tcb->negotiated.first_window;
	tcb->mss = mss_for(&tcb->negotiated);
	tcb->backoff = tcb->unanswered = 0;
	tcb->deadlines[TCB_TIMER_RETRANSMIT] = 0;
	tcb->heard_at = tcb->stamp_heard_at = tcb->sent_at = tcb->tuned_at = now;
	if (syn_sent_at)
		tcb_take_rtt(tcb, MAX(now - syn_sent_at, 1));
	read_options(tcb);
	tcb_schedule(tcb);
}

/* What was too large is sent again at once, and is no sign of congestion. */
void tcb_fit_path(struct tcb *tcb)
{
	if (tcb_opening(tcb) || mss_for(&tcb->negotiated) >= tcb->mss)
		return;
	tcb->mss = mss_for(&tcb->negotiated);
	scoreboard_change_all(&tcb->board, RANGE_IN_FLIGHT, RANGE_LOST);
	tcb_schedule(tcb);
}

void tcb_schedule(struct tcb *tcb)
{
	if (!list_linked(&tcb->due_link))
		list_append(&tcb_wire(tcb)->tcp.due, &tcb->due_link);
}

void tcp_wire_finish_batch(struct wire *wire)
{
	for (struct tcb *tcb; (tcb = list_first(&wire->tcp.due, struct tcb, due_link));) {
		list_remove(&tcb->due_link);
		tcb_output(tcb);
	}
}

size_t tcp_wire_unsent(const struct wire *wire)
{
	size_t size = 0;
	list_for_each(tcb, &wire->tcp.tcbs, struct tcb, link)
		size += tcb_opening(tcb) ? 0 : tcb_end(tcb) - tcb->unacknowledged;
	return size;
}

void tcp_wire_halt(struct wire *wire)
{
	list_for_each_safe(tcb, &wire->tcp.tcbs, struct tcb, link)
		if (tcp_base(tcb->tcp)->state != TCP_FIN_WAIT2)
			tcp_abort(tcb->tcp, ECONNABORTED);
}

static int wire_connect(struct tcp_socket *tcp, ip_t next_hop)
{
	struct wire *wire = tcp->interface->data;
	struct tcp_negotiated negotiated;
	int err = negotiated_offer(&negotiated, wire, tcp, tcp->inet.local, tcp->inet.remote);
	struct tcb *tcb = tcp->link = err ? NULL : tcb_new(&negotiated);
	if (!tcb)
		return err ?: -ENOMEM;
	/* The new connection's timestamps keep the old one's segments out. */
	minisock_free(minisock_find(&wire->tcp.time_wait, wire, tcp->inet.local, tcp->inet.remote));
	tcb->tcp = tcp;
	tcb->sent_at = tcb->stalled_since = wire_now(wire);
	tcb->deadlines[TCB_TIMER_RETRANSMIT] = tcb->sent_at + RTO_INITIAL_NS;
	tcb_set_timers(tcb);
	negotiated_queue_syn(&negotiated, false);
	wire_flush(wire);
	return 0;
}

static void wire_send(struct tcp_socket *tcp)
{
	tcb_output(tcp->link);
	wire_flush(tcb_wire(tcp->link));
}

/* Echoed timestamps also count the time in queues, which a larger buffer would only make longer. */
static uint64_t round_trip_ns(const struct tcb *tcb)
{
	enum { QUEUEING_FACTOR_MAX = 4 };
	if (!tcb->srtt_ns)
		return tcb->echo_rtt_ns;
	return MIN(MAX(tcb->srtt_ns, tcb->echo_rtt_ns), QUEUEING_FACTOR_MAX * tcb->srtt_ns);
}

/* The buffer grows to twice what the guest reads in a round trip, so that it never holds the peer back. */
static void tune_buffer(struct tcb *tcb)
{
	struct socket *s = tcp_base(tcb->tcp);
	uint64_t now = tcb_now(tcb);
	uint64_t elapsed = now - tcb->tuned_at, read = tcb->tcp->received.start - tcb->tuned_position;
	if (elapsed < MAX(round_trip_ns(tcb), TUNING_PERIOD_MIN_NS))
		return;
	if (read >= elapsed / NS_PER_US * FAST_READ_BYTES_PER_US)
		tcb->read_fast_until = now + READER_POLL_NS;
	int allowed = MIN(2 * read, (uint64_t)s->ns->settings.tcp_receive_buffer[2]);
	if (s->ns->settings.tcp_tunes_receive_buffer && !s->options.receive_buffer_fixed && !heap_is_tight())
		s->options.receive_buffer = MAX(s->options.receive_buffer, allowed);
	tcb->tuned_at = now;
	tcb->tuned_position = tcb->tcp->received.start;
}

/* A fast reader fetches the next frames itself. That saves waking two threads, and the bytes are still in its
 * processor's cache when they are copied again. */
static void wire_receive_more(struct tcp_socket *tcp)
{
	struct tcb *tcb = tcp->link;
	struct wire *wire = tcb_wire(tcb);
	tune_buffer(tcb);
	bool fetches = wire->reader_polls || wire_now(wire) < tcb->read_fast_until;
	if (fetches && !tcp->received.size && wire->device->poll)
		wire->device->poll(wire);
	if (!tcp->transport)
		return;
	if (!tcb_opening(tcb) && tcb_window_update_due(tcb)) {
		tcb_send_ack(tcb);
		wire_flush(tcb_wire(tcb));
	}
}

static void wire_changed(struct tcp_socket *tcp)
{
	struct tcb *tcb = tcp->link;
	read_options(tcb);
	tcb->ack_due |= !tcb_opening(tcb) && tcb_window_update_due(tcb);
	wire_send(tcp);
}

static void wire_detach(struct tcp_socket *tcp, bool reset)
{
	struct tcb *tcb = tcp->link;
	if (!tcb)
		return;
	bool both_finished =
		tcp->peer_finished && tcb->unacknowledged > (int64_t)stream_buffer_end(&tcp->sending);
	if (reset && !tcb_opening(tcb)) {
		int64_t at = MIN(tcb->next, tcb->send_edge);
		negotiated_queue(&tcb->negotiated,
				 negotiated_segment(&tcb->negotiated, TH_RST | TH_ACK, at, tcb->expected));
	} else if (both_finished) {
		if (tcb->acknowledged < tcb->expected)
			tcb_send_ack(tcb);
		if (tcp_base(tcp)->state != TCP_LAST_ACK)
			time_wait_enter(&tcb->negotiated, tcb->next, tcb->expected);
	}
	wire_flush(tcb_wire(tcb));
	tcb_free(tcb);
}

static void wire_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
	static const uint8_t states[] = {
		TCP_CA_Open, [RECOVERY_FAST] = TCP_CA_Recovery, [RECOVERY_TIMEOUT] = TCP_CA_Loss
	};
	const struct tcb *tcb = tcp->link;
	const struct tcp_negotiated *negotiated = &tcb->negotiated;
	info->tcpi_rto = tcb_rto_ns(tcb) / NS_PER_US;
	info->tcpi_backoff = tcb->backoff;
	info->tcpi_retransmits = tcb->unanswered;
	info->tcpi_total_retrans = tcb->retransmissions;
	if (tcb_opening(tcb))
		return;
	info->tcpi_ca_state = states[tcb->recovery];
	info->tcpi_options = negotiated->stamps * TCPI_OPT_TIMESTAMPS | negotiated->sack * TCPI_OPT_SACK |
			     negotiated->scaling * TCPI_OPT_WSCALE;
	info->tcpi_snd_wscale = negotiated->peer_scale;
	info->tcpi_rcv_wscale = negotiated->scaling * OWN_WINDOW_SCALE;
	info->tcpi_snd_mss = tcb->mss;
	info->tcpi_pmtu = path_mtu(tcb_wire(tcb), negotiated->path.to);
	info->tcpi_unacked = howmany(tcb->next - tcb->unacknowledged, tcb->mss);
	info->tcpi_sacked = howmany(tcb->board.bytes[RANGE_DELIVERED], tcb->mss);
	info->tcpi_lost = howmany(tcb->board.bytes[RANGE_LOST], tcb->mss);
	info->tcpi_rtt = tcb->srtt_ns / NS_PER_US;
	info->tcpi_rttvar = tcb->rtt_variance_ns / NS_PER_US;
	info->tcpi_snd_cwnd = tcb->congestion.window;
	info->tcpi_snd_ssthresh = tcb->congestion.threshold;
	info->tcpi_last_data_sent = (tcb_now(tcb) - tcb->sent_at) / NS_PER_MS;
	info->tcpi_last_ack_recv = (tcb_now(tcb) - tcb->heard_at) / NS_PER_MS;
}

static size_t wire_in_flight(const struct tcp_socket *tcp)
{
	const struct tcb *tcb = tcp->link;
	return tcb ? (size_t)MAX(tcb->next - (int64_t)tcp->sending.start, 0) : 0;
}

const struct tcp_transport tcp_wire = {
	.in_flight = wire_in_flight,
	.connect = wire_connect,
	.send = wire_send,
	.receive = wire_receive_more,
	.detach = wire_detach,
	.changed = wire_changed,
	.describe = wire_describe,
};
