/* What acknowledgements say of the path: its round trip (RFC 6298), and what it has lost. With SACK that
 * is RACK's work, and without it NewReno's (RFC 6582). */
#include "net/tcp/wire/flow.h"

enum { DUPLICATES_FOR_LOSS = 3, REORDER_STEPS_MAX = 64 };

void flow_take_rtt(struct flow *flow, uint64_t rtt_ns)
{
	uint64_t error_ns = rtt_ns > flow->srtt_ns ? rtt_ns - flow->srtt_ns : flow->srtt_ns - rtt_ns;
	flow->rtt_variance_ns = flow->srtt_ns ? (3 * flow->rtt_variance_ns + error_ns) / 4 : rtt_ns / 2;
	flow->srtt_ns = flow->srtt_ns ? (7 * flow->srtt_ns + rtt_ns) / 8 : rtt_ns;
	flow->backoff = 0;
}

/* As in Linux, the floor is on the margin, and is 200 ms where the RFC has a second. */
uint64_t flow_rto_ns(const struct flow *flow)
{
	uint64_t rto_ns =
		flow->srtt_ns ? flow->srtt_ns + MAX(4 * flow->rtt_variance_ns, RTO_MIN_NS) : RTO_INITIAL_NS;
	for (int i = 0; i < flow->backoff && rto_ns < RTO_MAX_NS; i++)
		rto_ns *= 2;
	return MIN(rto_ns, RTO_MAX_NS);
}

static void start_recovery(struct flow *flow)
{
	flow->before_recovery = flow->congestion;
	flow->recovery_stamp = terms_stamp(&flow->terms);
	flow->may_undo = flow->terms.stamps;
	flow->recovery = RECOVERY_FAST;
	flow->recovery_end = flow->next;
	flow->resend_at_once = true;
	flow->probe_end = 0;
	congestion_lose(&flow->congestion);
}

void flow_assume_all_lost(struct flow *flow)
{
	if (!flow->recovery)
		start_recovery(flow);
	flow->recovery = RECOVERY_TIMEOUT;
	flow->recovery_end = flow->next;
	flow->resend_at_once = true;
	flow->congestion.window = 1;
	flow->duplicate_acks = 0;
	/* A peer that had kept the first flight would have acknowledged it (RFC 2018 section 8). */
	if (scoreboard_first(&flow->board)->state == FLIGHT_ARRIVED)
		scoreboard_change_all(&flow->board, FLIGHT_ARRIVED, FLIGHT_LOST);
	scoreboard_change_all(&flow->board, FLIGHT_UNDER_WAY, FLIGHT_LOST);
}

/* Once the path is seen to reorder, the allowance starts from the usual round trip and not the shortest,
 * since it is the spread between them that reorders. */
static uint64_t reorder_allowance_ns(const struct flow *flow)
{
	const struct scoreboard *board = &flow->board;
	if (board->reordering_seen)
		return MIN(flow->srtt_ns / 4 * (1 + flow->reorder_steps), flow->srtt_ns);
	bool plain = flow->recovery || board->bytes[FLIGHT_ARRIVED] >= DUPLICATES_FOR_LOSS * flow->mss;
	return plain ? 0 : board->min_rtt_ns / 4;
}

void flow_find_losses(struct flow *flow)
{
	int64_t lost_before = flow->board.bytes[FLIGHT_LOST];
	flow->alarms[ALARM_REORDERING] =
		scoreboard_find_losses(&flow->board, reorder_allowance_ns(flow), flow_now(flow));
	if (!flow->recovery && flow->board.bytes[FLIGHT_LOST] > lost_before)
		start_recovery(flow);
}

/* The peer has had something twice, so it was taken for lost too soon. */
static void take_duplicate_report(struct flow *flow, int64_t end)
{
	if (end == flow->probe_end) {
		flow->probe_end = 0;
	} else if (flow->unacknowledged >= flow->reorder_step_end) {
		flow->board.reordering_seen = true;
		flow->reorder_steps = MIN(flow->reorder_steps + 1, REORDER_STEPS_MAX);
		flow->reorder_step_end = flow->next;
	}
}

static void take_sacks(struct flow *flow, const struct segment *segment, int64_t ack)
{
	struct span blocks[SACK_BLOCKS_MAX];
	for (size_t i = 0; i < segment->sack_count; i++)
		blocks[i] = (struct span){ position_near(ack, flow->terms.own_base, segment->sacks[i].start),
					   position_near(ack, flow->terms.own_base, segment->sacks[i].end) };
	if (segment->sack_count &&
	    (blocks[0].end <= ack || (segment->sack_count > 1 && blocks[0].start >= blocks[1].start &&
				      blocks[0].end <= blocks[1].end)))
		take_duplicate_report(flow, blocks[0].end);
	for (size_t i = segment->sack_count; i--;) /* the oldest first, or they would look reordered */
		if (blocks[i].start > ack && blocks[i].start < blocks[i].end && blocks[i].end <= flow->next)
			scoreboard_select(&flow->board, blocks[i].start, blocks[i].end, flow->heard_at);
}

static void lose_first_segment(struct flow *flow)
{
	struct flight *first = scoreboard_first(&flow->board);
	scoreboard_split(&flow->board, first, first->start + flow->mss);
	scoreboard_mark_lost(&flow->board, first);
	flow->resend_at_once = true;
}

static void count_duplicates(struct flow *flow, int64_t advance, bool duplicate)
{
	if (advance && flow->recovery == RECOVERY_FAST) {
		flow->duplicate_acks -= MIN(flow->duplicate_acks, MAX(advance / flow->mss - 1, 0));
		lose_first_segment(flow);
	} else if (advance) {
		flow->duplicate_acks = 0;
	} else if (duplicate &&
		   flow->duplicate_acks < howmany(flow->next - flow->unacknowledged, flow->mss) &&
		   ++flow->duplicate_acks == DUPLICATES_FOR_LOSS && !flow->recovery) {
		start_recovery(flow);
		lose_first_segment(flow);
	}
}

/* If the first ACK of a recovery echoes a time before it, nothing was lost (RFC 3522). */
static void judge_recovery(struct flow *flow, const struct segment *segment)
{
	if (flow->may_undo && segment->has_stamps && serial_before(segment->echo, flow->recovery_stamp)) {
		flow->congestion = flow->before_recovery;
		flow->recovery = RECOVERY_NONE;
		scoreboard_change_all(&flow->board, FLIGHT_LOST, FLIGHT_UNDER_WAY);
	}
	flow->may_undo = false;
	if (flow->unacknowledged >= flow->recovery_end)
		flow->recovery = RECOVERY_NONE;
}

static void advance_to(struct flow *flow, const struct segment *segment, int64_t ack)
{
	struct stream_buffer *sending = &flow->tcp->sending;
	if (flow->recovery != RECOVERY_FAST && flow->unacknowledged < flow->window_full_at)
		congestion_grow(&flow->congestion, (double)(ack - flow->unacknowledged) / flow->mss,
				flow->srtt_ns, flow->heard_at);
	flow->unacknowledged = ack;
	flow->stalled_since = flow->heard_at;
	flow->unanswered = flow->soft_error = 0;
	scoreboard_acknowledge(&flow->board, ack, flow->heard_at);
	stream_buffer_drop(sending, ack - sending->start);
	tcp_sent(flow->tcp);
	if (flow->recovery)
		judge_recovery(flow, segment);

	/* What was resent gives no sample (Karn), unless a timestamp says which copy it was. */
	uint64_t echoed_ns = terms_echo_age_ns(&flow->terms, segment);
	if (!flow->board.sample_ns && echoed_ns < RTO_MAX_NS)
		flow->board.sample_ns = echoed_ns ?: MIN(flow->srtt_ns ?: NS_PER_MS, NS_PER_MS);
}

void flow_take_ack(struct flow *flow, const struct segment *segment, int64_t ack, bool duplicate)
{
	int64_t advance = ack - flow->unacknowledged;
	if (advance)
		advance_to(flow, segment, ack);
	if (flow->terms.sack)
		take_sacks(flow, segment, ack);
	if (flow->board.sample_ns)
		flow_take_rtt(flow, flow->board.sample_ns);
	flow->board.sample_ns = 0;

	if (flow->probe_end && ack > flow->probe_end) { /* the probe was no duplicate, so it mended a loss */
		flow->probe_end = 0;
		congestion_lose(&flow->congestion);
	}
	if (flow->terms.sack)
		flow_find_losses(flow);
	else
		count_duplicates(flow, advance, duplicate);
	if (ack == flow->next || ack >= flow->send_edge)
		flow->unanswered = 0; /* it was a probe, and this is its answer */
	if (advance) {
		flow->alarms[ALARM_RETRANSMIT] = 0;
		flow_expect_ack(flow);
	}
}
