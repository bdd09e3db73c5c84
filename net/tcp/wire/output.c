/* What to send, and when. Data leaves in bursts of up to 64 KiB, which the device cuts into segments. */
#include "common/heap.h"
#include "net/tcp/wire/flow.h"

enum { BURST_BYTES_MAX = UINT16_MAX - FRAME_HEAD_MAX, BURSTS_PER_WINDOW = 4 };
enum { WINDOW_CLAMP_MIN = 1152, ROOM_UNDER_PRESSURE = 16384 };

static int own_scale(const struct flow *flow)
{
	return flow->terms.scaling ? OWN_WINDOW_SCALE : 0;
}

/* Where our window could end. It never moves back, and never on by a silly amount (RFC 9293 3.8.6.2.2). */
static int64_t possible_edge(const struct flow *flow)
{
	const struct tcp_socket *tcp = flow->tcp;
	size_t room = tcp_receive_room(tcp), limit = (size_t)TCP_MAXWIN << own_scale(flow);
	if (tcp->options.window_clamp)
		limit = MIN(limit, (size_t)MAX(tcp->options.window_clamp, WINDOW_CLAMP_MIN));
	if (heap_is_tight())
		limit = tcp->received.size < ROOM_UNDER_PRESSURE ? MIN(limit, ROOM_UNDER_PRESSURE) : 0;
	int64_t edge = flow->expected + (MIN(room, limit) >> own_scale(flow) << own_scale(flow));
	int64_t step = MIN(flow->mss, MIN(limit, room + tcp->received.size) / 2);
	return edge >= flow->receive_edge + step ? edge : flow->receive_edge;
}

bool flow_window_worth_telling(const struct flow *flow)
{
	int64_t edge = possible_edge(flow);
	return edge > flow->receive_edge && !flow->tcp->peer_finished &&
	       edge - flow->expected >= 2 * (flow->receive_edge - flow->expected);
}

static void add_sacks(struct flow *flow, struct segment *segment)
{
	struct span blocks[SACK_BLOCKS_MAX] = { flow->duplicate };
	size_t count = flow->duplicate.start < flow->duplicate.end;
	count += reorder_list(&flow->reorder, blocks + count, SACK_BLOCKS_MAX - flow->terms.stamps - count);
	for (size_t i = 0; i < count; i++)
		segment->sacks[i] = (struct sack_block){ flow->terms.peer_base + blocks[i].start,
							 flow->terms.peer_base + blocks[i].end };
	segment->sack_count = count;
	flow->duplicate = (struct span){ 0 };
}

/* A segment that says all that there is to say of the peer's stream. */
static struct segment acknowledging(struct flow *flow, int64_t at)
{
	struct segment segment = terms_segment(&flow->terms, TH_ACK, at, flow->expected);
	flow->receive_edge = possible_edge(flow);
	segment.window = MAX(flow->receive_edge - flow->expected, 0) >> own_scale(flow);
	if (flow->terms.sack)
		add_sacks(flow, &segment);
	if ((int64_t)flow->tcp->urgent_sent > MAX(at, flow->unacknowledged)) {
		segment.flags |= TH_URG;
		segment.urgent = MIN(flow->tcp->urgent_sent - at, UINT16_MAX);
	}
	flow->acknowledged = flow->expected;
	flow->ack_due = false;
	flow->alarms[ALARM_ACK] = 0;
	return segment;
}

void flow_send_ack(struct flow *flow)
{
	terms_queue(&flow->terms, acknowledging(flow, MIN(flow->next, flow->send_edge)));
}

void flow_send_probe(struct flow *flow)
{
	flow->probed_at = flow_now(flow);
	terms_queue(&flow->terms, acknowledging(flow, flow->unacknowledged - 1));
}

/* Returns where the frame's payload ends, which is short of `end` if the bytes lie in too many pieces. */
static int64_t gather(const struct flow *flow, int64_t start, int64_t end, struct frame *frame)
{
	const struct stream_buffer *sending = &flow->tcp->sending;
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

static void transmit(struct flow *flow, int64_t start, int64_t end)
{
	int64_t data_end = stream_buffer_end(&flow->tcp->sending);
	while (start < end) {
		struct segment segment = acknowledging(flow, start);
		uint32_t mss =
			flow->mss - (segment_options_size(&segment) - flow->terms.stamps * STAMPS_SIZE);
		struct frame frame = { 0 };
		/* A device would give every segment the same urgent pointer. */
		start = gather(flow, start, segment.flags & TH_URG ? MIN(end, start + mss) : end, &frame);
		segment.flags |=
			(start >= data_end && frame.size ? TH_PUSH : 0) | (start > data_end ? TH_FIN : 0);
		if (frame.size > mss) {
			frame.offload.gso_type = ip_is_v4(flow->terms.path.to) ? VIRTIO_NET_HDR_GSO_TCPV4
									       : VIRTIO_NET_HDR_GSO_TCPV6;
			frame.offload.gso_size = mss;
		}
		segment_prepend(&segment, &frame);
		ip_queue(&flow->terms.path, &frame);
	}
}

/* In whole segments, and 0 if there is no room for one. */
static int64_t congestion_room(const struct flow *flow)
{
	int64_t under_way = howmany(flow->board.bytes[FLIGHT_UNDER_WAY], flow->mss) - flow->duplicate_acks;
	return MAX((int64_t)flow->congestion.window - MAX(under_way, 0), 0) * flow->mss;
}

/* With several bursts in a window, the loss of one shows without a timeout. */
static int64_t burst_size(const struct flow *flow)
{
	int64_t segments =
		MIN((int64_t)flow->congestion.window / BURSTS_PER_WINDOW, BURST_BYTES_MAX / flow->mss);
	return MAX(segments, 1) * flow->mss;
}

void flow_resend(struct flow *flow, struct flight *flight, int64_t size_max)
{
	scoreboard_split(&flow->board, flight, flight->start + size_max);
	scoreboard_resend(&flow->board, flight, flow_now(flow));
	flow->retransmissions += howmany(flight->end - flight->start, flow->mss);
	for (int64_t start = flight->start; start < flight->end; start += size_max)
		transmit(flow, start, MIN(start + size_max, flight->end));
}

/* The first of a recovery goes whatever the windows say. */
static void resend_lost(struct flow *flow)
{
	list_for_each(flight, &flow->board.flights, struct flight, link) {
		if (!flow->board.bytes[FLIGHT_LOST])
			break;
		if (flight->state != FLIGHT_LOST)
			continue;
		int64_t size =
			MIN(MIN(congestion_room(flow), burst_size(flow)), flow->send_edge - flight->start);
		if (flow->resend_at_once)
			size = MAX(size, flow->mss);
		if (size < MIN(flow->mss, flight->end - flight->start)) {
			flow->window_full_at = flow->next;
			break;
		}
		flow->resend_at_once = false;
		flow_resend(flow, flight, size);
	}
}

static bool send_next(struct flow *flow, int64_t size)
{
	uint64_t now = flow_now(flow);
	if (size <= 0 || !scoreboard_add(&flow->board, flow->next, flow->next + size, now))
		return false;
	if (flow->next == flow->unacknowledged)
		flow->stalled_since = now;
	if (flow->probed_at > flow->sent_at)
		flow->backoff = 0; /* it counted probes, which say nothing of the round trip */
	if (size < flow->mss)
		flow->short_segment_end = flow->next + size;
	flow->interactive |= now - flow->data_heard_at < ACK_DELAY_NS;
	flow->sent_at = now;
	flow->next += size;
	transmit(flow, flow->next - size, flow->next);
	return true;
}

bool flow_send_new(struct flow *flow)
{
	return send_next(flow, MIN(MIN(flow_end(flow), flow->send_edge) - flow->next, flow->mss));
}

/* Nagle's rule, in Minshall's form: one short segment may be in flight. */
static bool short_segment_waits(const struct flow *flow)
{
	const struct tcp_socket *tcp = flow->tcp;
	if (tcp_finishing(tcp) || (int64_t)tcp->urgent_sent > flow->next)
		return false;
	return tcp->held_back || (!tcp->options.no_delay && flow->short_segment_end > flow->unacknowledged);
}

/* How much new data is worth sending now (RFC 9293 3.8.6.2.1). */
static int64_t next_size(struct flow *flow)
{
	int64_t unsent = flow_end(flow) - flow->next, room = congestion_room(flow), burst = burst_size(flow);
	int64_t offered = flow->send_edge - flow->next, size = MIN(MIN(unsent, offered), MIN(room, burst));
	if (room <= MIN(MIN(unsent, offered), burst))
		flow->window_full_at = flow->next + room;
	if (size == unsent)
		return short_segment_waits(flow) ? size - size % flow->mss : size;
	if (size == room && size < burst && !flow->recovery)
		return 0; /* more ACKs are coming, and will make room for a whole burst */
	if (size < flow->mss)
		return size >= flow->peer_window_max / 2 ? size : 0;
	return size - size % flow->mss;
}

void flow_output(struct flow *flow)
{
	if (flow_opening(flow))
		return;
	int64_t before = flow->next;
	if (before == flow->unacknowledged && flow_now(flow) - flow->sent_at > flow_rto_ns(flow))
		congestion_restart(&flow->congestion);
	resend_lost(flow);
	while (!flow->board.bytes[FLIGHT_LOST] && send_next(flow, next_size(flow)))
		continue;
	if (flow->next != before)
		flow_expect_ack(flow);
	if (flow->ack_due)
		flow_send_ack(flow);
	flow_set_alarms(flow);
}
