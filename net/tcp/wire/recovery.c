/* Processes TCP acknowledgements: estimates the round trip (RFC 6298), and detects and repairs loss. It uses
 * RACK if the peer has SACK, and NewReno (RFC 6582) if not. */
#include "net/tcp/wire/tcb.h"

enum { DUPLICATES_FOR_LOSS = 3, REORDER_STEPS_MAX = 64 };

void tcb_take_rtt(struct tcb *tcb, uint64_t rtt_ns)
{
	uint64_t error_ns = rtt_ns > tcb->srtt_ns ? rtt_ns - tcb->srtt_ns : tcb->srtt_ns - rtt_ns;
	tcb->rtt_variance_ns = tcb->srtt_ns ? (3 * tcb->rtt_variance_ns + error_ns) / 4 : rtt_ns / 2;
	tcb->srtt_ns = tcb->srtt_ns ? (7 * tcb->srtt_ns + rtt_ns) / 8 : rtt_ns;
	tcb->backoff = 0;
}

/* As in Linux, the floor is on the margin, and is 200 ms where the RFC has a second. */
uint64_t tcb_rto_ns(const struct tcb *tcb)
{
	uint64_t rto_ns =
		tcb->srtt_ns ? tcb->srtt_ns + MAX(4 * tcb->rtt_variance_ns, RTO_MIN_NS) : RTO_INITIAL_NS;
	for (int i = 0; i < tcb->backoff && rto_ns < RTO_MAX_NS; i++)
		rto_ns *= 2;
	return MIN(rto_ns, RTO_MAX_NS);
}

static void start_recovery(struct tcb *tcb)
{
	tcb->before_recovery = tcb->congestion;
	tcb->recovery_stamp = negotiated_timestamp(&tcb->negotiated);
	tcb->may_undo = tcb->negotiated.stamps;
	tcb->recovery = RECOVERY_FAST;
	tcb->recovery_end = tcb->next;
	tcb->resend_at_once = true;
	tcb->probe_end = 0;
	congestion_lose(&tcb->congestion);
}

void tcb_assume_all_lost(struct tcb *tcb)
{
	if (!tcb->recovery)
		start_recovery(tcb);
	tcb->recovery = RECOVERY_TIMEOUT;
	tcb->recovery_end = tcb->next;
	tcb->resend_at_once = true;
	tcb->congestion.window = 1;
	tcb->duplicate_acks = 0;
	/* A peer that had kept the first flight would have acknowledged it (RFC 2018 section 8). */
	if (scoreboard_first(&tcb->board)->state == RANGE_DELIVERED)
		scoreboard_change_all(&tcb->board, RANGE_DELIVERED, RANGE_LOST);
	scoreboard_change_all(&tcb->board, RANGE_IN_FLIGHT, RANGE_LOST);
}

/* Once the path is seen to reorder, the allowance is based on the smoothed round trip and not on the
 * shortest, since reordering comes from the difference between the two. */
static uint64_t reorder_allowance_ns(const struct tcb *tcb)
{
	const struct scoreboard *board = &tcb->board;
	if (board->reordering_seen)
		return MIN(tcb->srtt_ns / 4 * (1 + tcb->reorder_steps), tcb->srtt_ns);
	bool plain = tcb->recovery || board->bytes[RANGE_DELIVERED] >= DUPLICATES_FOR_LOSS * tcb->mss;
	return plain ? 0 : board->min_rtt_ns / 4;
}

void tcb_find_losses(struct tcb *tcb)
{
	int64_t lost_before = tcb->board.bytes[RANGE_LOST];
	tcb->deadlines[TCB_TIMER_REORDERING] =
		scoreboard_find_losses(&tcb->board, reorder_allowance_ns(tcb), tcb_now(tcb));
	if (!tcb->recovery && tcb->board.bytes[RANGE_LOST] > lost_before)
		start_recovery(tcb);
}

/* A D-SACK: the peer received something twice, so it was marked as lost too soon. */
static void take_duplicate_report(struct tcb *tcb, int64_t end)
{
	if (end == tcb->probe_end) {
		tcb->probe_end = 0;
	} else if (tcb->unacknowledged >= tcb->reorder_step_end) {
		tcb->board.reordering_seen = true;
		tcb->reorder_steps = MIN(tcb->reorder_steps + 1, REORDER_STEPS_MAX);
		tcb->reorder_step_end = tcb->next;
	}
}

static void take_sacks(struct tcb *tcb, const struct segment *segment, int64_t ack)
{
	struct span blocks[SACK_BLOCKS_MAX];
	for (size_t i = 0; i < segment->sack_count; i++)
		blocks[i] =
			(struct span){ position_near(ack, tcb->negotiated.own_base, segment->sacks[i].start),
				       position_near(ack, tcb->negotiated.own_base, segment->sacks[i].end) };
	if (segment->sack_count &&
	    (blocks[0].end <= ack || (segment->sack_count > 1 && blocks[0].start >= blocks[1].start &&
				      blocks[0].end <= blocks[1].end)))
		take_duplicate_report(tcb, blocks[0].end);
	for (size_t i = segment->sack_count; i--;) /* the oldest first, or they would look reordered */
		if (blocks[i].start > ack && blocks[i].start < blocks[i].end && blocks[i].end <= tcb->next)
			scoreboard_select(&tcb->board, blocks[i].start, blocks[i].end, tcb->heard_at);
}

static void lose_first_segment(struct tcb *tcb)
{
	struct sent_range *first = scoreboard_first(&tcb->board);
	scoreboard_split(&tcb->board, first, first->start + tcb->mss);
	scoreboard_mark_lost(&tcb->board, first);
	tcb->resend_at_once = true;
}

static void count_duplicates(struct tcb *tcb, int64_t advance, bool duplicate)
{
	if (advance && tcb->recovery == RECOVERY_FAST) {
		tcb->duplicate_acks -= MIN(tcb->duplicate_acks, MAX(advance / tcb->mss - 1, 0));
		lose_first_segment(tcb);
	} else if (advance) {
		tcb->duplicate_acks = 0;
	} else if (duplicate && tcb->duplicate_acks < howmany(tcb->next - tcb->unacknowledged, tcb->mss) &&
		   ++tcb->duplicate_acks == DUPLICATES_FOR_LOSS && !tcb->recovery) {
		start_recovery(tcb);
		lose_first_segment(tcb);
	}
}

/* If the first ACK of a recovery echoes a time before it, nothing was lost (RFC 3522). */
static void judge_recovery(struct tcb *tcb, const struct segment *segment)
{
	if (tcb->may_undo && segment->has_stamps && serial_before(segment->echo, tcb->recovery_stamp)) {
		tcb->congestion = tcb->before_recovery;
		tcb->recovery = RECOVERY_NONE;
		scoreboard_change_all(&tcb->board, RANGE_LOST, RANGE_IN_FLIGHT);
	}
	tcb->may_undo = false;
	if (tcb->unacknowledged >= tcb->recovery_end)
		tcb->recovery = RECOVERY_NONE;
}

static void advance_to(struct tcb *tcb, const struct segment *segment, int64_t ack)
{
	struct stream_buffer *sending = &tcb->tcp->sending;
	if (tcb->recovery != RECOVERY_FAST && tcb->unacknowledged < tcb->window_full_at)
		congestion_grow(&tcb->congestion, (double)(ack - tcb->unacknowledged) / tcb->mss,
				tcb->srtt_ns, tcb->heard_at);
	tcb->unacknowledged = ack;
	tcb->stalled_since = tcb->heard_at;
	tcb->unanswered = tcb->soft_error = 0;
	scoreboard_acknowledge(&tcb->board, ack, tcb->heard_at);
	stream_buffer_drop(sending, ack - sending->start);
	tcp_sent(tcb->tcp);
	if (tcb->recovery)
		judge_recovery(tcb, segment);

	/* What was resent gives no sample (Karn), unless a timestamp says which copy it was. */
	uint64_t echoed_ns = negotiated_echo_age_ns(&tcb->negotiated, segment);
	if (!tcb->board.sample_ns && echoed_ns < RTO_MAX_NS)
		tcb->board.sample_ns = echoed_ns ?: MIN(tcb->srtt_ns ?: NS_PER_MS, NS_PER_MS);
}

void tcb_take_ack(struct tcb *tcb, const struct segment *segment, int64_t ack, bool duplicate)
{
	int64_t advance = ack - tcb->unacknowledged;
	if (advance)
		advance_to(tcb, segment, ack);
	if (tcb->negotiated.sack)
		take_sacks(tcb, segment, ack);
	if (tcb->board.sample_ns)
		tcb_take_rtt(tcb, tcb->board.sample_ns);
	tcb->board.sample_ns = 0;

	if (tcb->probe_end && ack > tcb->probe_end) { /* the probe was no duplicate, so it mended a loss */
		tcb->probe_end = 0;
		congestion_lose(&tcb->congestion);
	}
	if (tcb->negotiated.sack)
		tcb_find_losses(tcb);
	else
		count_duplicates(tcb, advance, duplicate);
	if (ack == tcb->next || ack >= tcb->send_edge)
		tcb->unanswered = 0; /* it was a probe, and this is its answer */
	if (advance) {
		tcb->deadlines[TCB_TIMER_RETRANSMIT] = 0;
		tcb_expect_ack(tcb);
	}
}
