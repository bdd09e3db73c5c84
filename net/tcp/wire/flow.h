/* A connection on a wire: RFC 9293's transmission control block. It is its socket's `link`, and the socket
 * has the state and the two buffers. A FIN takes the position after the last byte. */
#pragma once

#include "net/tcp/wire/congestion.h"
#include "net/tcp/wire/reorder.h"
#include "net/tcp/wire/scoreboard.h"
#include "net/tcp/wire/terms.h"

#define RTO_INITIAL_NS NS_PER_SEC
#define RTO_MIN_NS (200 * NS_PER_MS)
#define RTO_MAX_NS (120 * NS_PER_SEC)
#define ACK_DELAY_NS (40 * NS_PER_MS)

enum alarm {
	ALARM_ACK,
	ALARM_REORDERING, /* what was overtaken has had its time */
	ALARM_TAIL_PROBE,
	ALARM_RETRANSMIT,
	ALARM_PERSIST,
	ALARM_IDLE, /* keep-alives, and the end of FIN-WAIT-2 */
	ALARM_COUNT
};

struct flow {
	struct tcp_socket *tcp;
	struct terms terms;
	struct list link, due_link;
	struct timer timer;	      /* no later than the first alarm */
	uint64_t alarms[ALARM_COUNT]; /* each a deadline, or 0 */
	bool crossed;		      /* the peer's SYN came while ours was on its way */
	int soft_error;		      /* what a timeout is reported as */

	/* Our stream. */
	int64_t unacknowledged, next, send_edge; /* SND.UNA, SND.NXT, and the end of the peer's window */
	int64_t edge_told_at;			 /* SND.WL1 */
	int64_t short_segment_end;		 /* for Nagle's rule */
	int64_t window_full_at;			 /* `next`, when the congestion window last held it back */
	uint32_t mss, peer_window_max;
	uint64_t sent_at, probed_at, stalled_since;
	struct scoreboard board;
	struct congestion congestion;
	uint64_t srtt_ns, rtt_variance_ns; /* 0 until there is a sample */
	int backoff, unanswered;	   /* doublings of the timeout; repeats or probes with no effect */
	uint32_t retransmissions;

	/* Recovery from loss, which lasts until all that was sent before it is acknowledged. */
	enum { RECOVERY_NONE, RECOVERY_FAST, RECOVERY_TIMEOUT } recovery;
	int64_t recovery_end;
	struct congestion before_recovery;
	uint32_t recovery_stamp;
	bool may_undo, resend_at_once;
	int duplicate_acks; /* without SACK, each stands for a segment that has arrived */
	int reorder_steps;  /* quarters of a round trip, beyond the first, that are allowed for reordering */
	int64_t reorder_step_end;
	int64_t probe_end; /* of a tail probe that repeated data; 0 once it is accounted for */

	/* The peer's stream. */
	int64_t expected, acknowledged, receive_edge; /* RCV.NXT, the last one sent, and our window's end */
	int64_t fin_position;			      /* -1 until it is known */
	struct reorder reorder;
	struct span duplicate; /* for the next SACK to report (RFC 2883); empty if none */
	bool ack_due;
	bool interactive; /* the guest tends to answer at once, so an ACK waits to go with that */
	uint64_t heard_at, data_heard_at, stamp_heard_at, challenged_at;
	uint64_t echo_rtt_ns;		   /* the round trip as data shows it, for an end that sends none */
	uint64_t tuned_at, tuned_position; /* how far the guest had read when its buffer was last sized */
};

static inline struct wire *flow_wire(const struct flow *flow)
{
	return flow->terms.path.wire;
}

static inline uint64_t flow_now(const struct flow *flow)
{
	return wire_now(flow_wire(flow));
}

static inline bool flow_opening(const struct flow *flow)
{
	return flow->unacknowledged == SYN_POSITION;
}

/* The position past all that the guest has given to send. */
static inline int64_t flow_end(const struct flow *flow)
{
	return MAX((int64_t)stream_buffer_end(&flow->tcp->sending) + tcp_finishing(flow->tcp), flow->next);
}

/* flow.c */
struct flow *flow_new(const struct terms *terms); /* NULL means ENOMEM */
void flow_free(struct flow *flow);
/* The segment has completed the handshake. `syn_sent_at` is 0 if our SYN had to be repeated. */
void flow_start(struct flow *flow, const struct segment *segment, uint64_t syn_sent_at);
void flow_fit_path(struct flow *flow); /* its MTU may have shrunk */
void flow_schedule(struct flow *flow); /* for flow_output, in tcp_wire_answer */

/* input.c. Each can end the connection, and free the flow. */
int flow_receive_opening(struct flow *flow, const struct ip_packet *packet, const struct segment *segment);
int flow_receive(struct flow *flow, const struct segment *segment);

/* recovery.c */
void flow_take_ack(struct flow *flow, const struct segment *segment, int64_t ack, bool duplicate);
void flow_take_rtt(struct flow *flow, uint64_t rtt_ns);
uint64_t flow_rto_ns(const struct flow *flow);
void flow_find_losses(struct flow *flow);
void flow_assume_all_lost(struct flow *flow);

/* output.c. Each only queues: the wire must be flushed before the send buffer changes. */
void flow_output(struct flow *flow);   /* all that is due and allowed */
bool flow_send_new(struct flow *flow); /* one segment, if the peer's window has any room */
void flow_resend(struct flow *flow, struct flight *flight, int64_t size_max);
void flow_send_ack(struct flow *flow);
void flow_send_probe(struct flow *flow); /* a segment that the peer must answer */
bool flow_window_worth_telling(const struct flow *flow);

/* alarms.c */
void flow_on_timer(struct timer *timer);
void flow_expect_ack(struct flow *flow); /* after progress in either sending or acknowledging */
void flow_set_alarms(struct flow *flow); /* sets those that follow from its state, and the timer */
