/* TCP output: decides what a connection sends, and when. Data leaves in bursts of up to 64 KiB, which the
 * device cuts into segments. */
#include "common/heap.h"
#include "net/tcp/wire/tcb.h"

enum { BURST_BYTES_MAX = UINT16_MAX - FRAME_HEAD_MAX, BURSTS_PER_WINDOW = 4 };
enum { WINDOW_CLAMP_MIN = 1152, ROOM_UNDER_PRESSURE = 16384 };

static int own_scale(const struct tcb *tcb)
{
	return tcb->negotiated.scaling ? OWN_WINDOW_SCALE : 0;
}

/* Where our window could end. It never moves back, and never on by a silly amount (RFC 9293 3.8.6.2.2). */
static int64_t possible_edge(const struct tcb *tcb)
{
	const struct tcp_socket *tcp = tcb->tcp;
	size_t room = tcp_receive_room(tcp), limit = (size_t)TCP_MAXWIN << own_scale(tcb);
	if (tcp->options.window_clamp)
		limit = MIN(limit, (size_t)MAX(tcp->options.window_clamp, WINDOW_CLAMP_MIN));
	if (heap_is_tight())
		limit = tcp->received.size < ROOM_UNDER_PRESSURE ? MIN(limit, ROOM_UNDER_PRESSURE) : 0;
	int64_t edge = tcb->expected + (MIN(room, limit) >> own_scale(tcb) << own_scale(tcb));
	int64_t step = MIN(tcb->mss, MIN(limit, room + tcp->received.size) / 2);
	return edge >= tcb->receive_edge + step ? edge : tcb->receive_edge;
}

bool tcb_window_update_due(const struct tcb *tcb)
{
	int64_t edge = possible_edge(tcb);
	return edge > tcb->receive_edge && !tcb->tcp->peer_finished &&
	       edge - tcb->expected >= 2 * (tcb->receive_edge - tcb->expected);
}

static void add_sacks(struct tcb *tcb, struct segment *segment)
{
	struct span blocks[SACK_BLOCKS_MAX] = { tcb->duplicate };
	size_t count = tcb->duplicate.start < tcb->duplicate.end;
	count +=
		reorder_list(&tcb->reorder, blocks + count, SACK_BLOCKS_MAX - tcb->negotiated.stamps - count);
	for (size_t i = 0; i < count; i++)
		segment->sacks[i] = (struct sack_block){ tcb->negotiated.peer_base + blocks[i].start,
							 tcb->negotiated.peer_base + blocks[i].end };
	segment->sack_count = count;
	tcb->duplicate = (struct span){ 0 };
}

/* A segment with the current acknowledgement, window and SACK blocks. */
static struct segment acknowledging(struct tcb *tcb, int64_t at)
{
	struct segment segment = negotiated_segment(&tcb->negotiated, TH_ACK, at, tcb->expected);
	tcb->receive_edge = possible_edge(tcb);
	segment.window = MAX(tcb->receive_edge - tcb->expected, 0) >> own_scale(tcb);
	if (tcb->negotiated.sack)
		add_sacks(tcb, &segment);
	if ((int64_t)tcb->tcp->urgent_sent > MAX(at, tcb->unacknowledged)) {
		segment.flags |= TH_URG;
		segment.urgent = MIN(tcb->tcp->urgent_sent - at, UINT16_MAX);
	}
	tcb->acknowledged = tcb->expected;
	tcb->ack_due = false;
	tcb->deadlines[TCB_TIMER_ACK] = 0;
	return segment;
}

void tcb_send_ack(struct tcb *tcb)
{
	negotiated_queue(&tcb->negotiated, acknowledging(tcb, MIN(tcb->next, tcb->send_edge)));
}

void tcb_send_probe(struct tcb *tcb)
{
	tcb->probed_at = tcb_now(tcb);
	negotiated_queue(&tcb->negotiated, acknowledging(tcb, tcb->unacknowledged - 1));
}

/* Returns where the frame's payload ends, which is short of `end` if the bytes lie in too many pieces. */
static int64_t gather(const struct tcb *tcb, int64_t start, int64_t end, struct frame *frame)
{
	const struct stream_buffer *sending = &tcb->tcp->sending;
	while (start < MIN(end, (int64_t)stream_buffer_end(sending))) {
		if (frame->piece_count == FRAME_PIECES_MAX)
			return start;
		const void *bytes;
		size_t size = MIN(stream_buffer_piece(sending, start - sending->start, &bytes),
				  (size_t)(end - start));
		frame_borrow(frame, bytes, size);
		start += size;
	}
	return end;
}

static void transmit(struct tcb *tcb, int64_t start, int64_t end)
{
	int64_t data_end = stream_buffer_end(&tcb->tcp->sending);
	while (start < end) {
		struct segment segment = acknowledging(tcb, start);
		uint32_t mss =
			tcb->mss - (segment_options_size(&segment) - tcb->negotiated.stamps * STAMPS_SIZE);
		struct frame frame = { 0 };
		/* A device would give every segment the same urgent pointer. */
		start = gather(tcb, start, segment.flags & TH_URG ? MIN(end, start + mss) : end, &frame);
		segment.flags |=
			(start >= data_end && frame.size ? TH_PUSH : 0) | (start > data_end ? TH_FIN : 0);
		if (frame.size > mss) {
			frame.offload.gso_type = ip_is_v4(tcb->negotiated.path.to) ? VIRTIO_NET_HDR_GSO_TCPV4
										   : VIRTIO_NET_HDR_GSO_TCPV6;
			frame.offload.gso_size = mss;
		}
		segment_prepend(&segment, &frame);
		ip_queue(&tcb->negotiated.path, &frame);
	}
}

/* In whole segments, and 0 if there is no room for one. */
static int64_t congestion_room(const struct tcb *tcb)
{
	int64_t under_way = howmany(tcb->board.bytes[RANGE_IN_FLIGHT], tcb->mss) - tcb->duplicate_acks;
	return MAX((int64_t)tcb->congestion.window - MAX(under_way, 0), 0) * tcb->mss;
}

/* With several bursts in a window, the loss of one shows without a timeout. */
static int64_t burst_size(const struct tcb *tcb)
{
	int64_t segments =
		MIN((int64_t)tcb->congestion.window / BURSTS_PER_WINDOW, BURST_BYTES_MAX / tcb->mss);
	return MAX(segments, 1) * tcb->mss;
}

void tcb_resend(struct tcb *tcb, struct sent_range *range, int64_t size_max)
{
	scoreboard_split(&tcb->board, range, range->start + size_max);
	scoreboard_resend(&tcb->board, range, tcb_now(tcb));
	tcb->retransmissions += howmany(range->end - range->start, tcb->mss);
	tcp_base(tcb->tcp)->ns->counters.tcp_retransmissions++;
	for (int64_t start = range->start; start < range->end; start += size_max)
		transmit(tcb, start, MIN(start + size_max, range->end));
}

/* The first of a recovery goes whatever the windows say. */
static void resend_lost(struct tcb *tcb)
{
	list_for_each(range, &tcb->board.ranges, struct sent_range, link) {
		if (!tcb->board.bytes[RANGE_LOST])
			break;
		if (range->state != RANGE_LOST)
			continue;
		int64_t size = MIN(MIN(congestion_room(tcb), burst_size(tcb)), tcb->send_edge - range->start);
		if (tcb->resend_at_once)
			size = MAX(size, tcb->mss);
		if (size < MIN(tcb->mss, range->end - range->start)) {
			tcb->window_full_at = tcb->next;
			break;
		}
		tcb->resend_at_once = false;
		tcb_resend(tcb, range, size);
	}
}

static bool send_next(struct tcb *tcb, int64_t size)
{
	uint64_t now = tcb_now(tcb);
	if (size <= 0 || !scoreboard_add(&tcb->board, tcb->next, tcb->next + size, now))
		return false;
	if (tcb->next == tcb->unacknowledged)
		tcb->stalled_since = now;
	if (tcb->probed_at > tcb->sent_at)
		tcb->backoff = 0; /* it counted probes, which say nothing of the round trip */
	if (size < tcb->mss)
		tcb->short_segment_end = tcb->next + size;
	tcb->interactive |= now - tcb->data_heard_at < ACK_DELAY_NS;
	tcb->sent_at = now;
	tcb->next += size;
	transmit(tcb, tcb->next - size, tcb->next);
	return true;
}

bool tcb_send_new(struct tcb *tcb)
{
	return send_next(tcb, MIN(MIN(tcb_end(tcb), tcb->send_edge) - tcb->next, tcb->mss));
}

/* Nagle's rule, in Minshall's form: one short segment may be in flight. */
static bool short_segment_waits(const struct tcb *tcb)
{
	const struct tcp_socket *tcp = tcb->tcp;
	if (tcp_finishing(tcp) || (int64_t)tcp->urgent_sent > tcb->next)
		return false;
	return tcp->held_back || (!tcp->options.no_delay && tcb->short_segment_end > tcb->unacknowledged);
}

/* How much new data is worth sending now (RFC 9293 3.8.6.2.1). */
static int64_t next_size(struct tcb *tcb)
{
	int64_t unsent = tcb_end(tcb) - tcb->next, room = congestion_room(tcb), burst = burst_size(tcb);
	int64_t offered = tcb->send_edge - tcb->next, size = MIN(MIN(unsent, offered), MIN(room, burst));
	if (room <= MIN(MIN(unsent, offered), burst))
		tcb->window_full_at = tcb->next + room;
	if (size == unsent)
		return short_segment_waits(tcb) ? size - size % tcb->mss : size;
	if (size == room && size < burst && !tcb->recovery)
		return 0; /* more ACKs are coming, and will make room for a whole burst */
	if (size < tcb->mss)
		return size >= tcb->peer_window_max / 2 ? size : 0;
	return size - size % tcb->mss;
}

void tcb_output(struct tcb *tcb)
{
	if (tcb_opening(tcb))
		return;
	int64_t before = tcb->next;
	if (before == tcb->unacknowledged && tcb_now(tcb) - tcb->sent_at > tcb_rto_ns(tcb))
		congestion_restart(&tcb->congestion);
	resend_lost(tcb);
	while (!tcb->board.bytes[RANGE_LOST] && send_next(tcb, next_size(tcb)))
		continue;
	if (tcb->next != before)
		tcb_expect_ack(tcb);
	if (tcb->ack_due)
		tcb_send_ack(tcb);
	tcb_set_timers(tcb);
}
