/* The transmission control block (TCB) of RFC 9293: the variables of one connection, for the files of this
 * folder. It is its socket's `link`, and the socket holds the TCP state and the two buffers. A FIN takes the
 * position after the last byte. */
#pragma once

#include "net/tcp/wire/congestion.h"
#include "net/tcp/wire/negotiated.h"
#include "net/tcp/wire/reorder.h"
#include "net/tcp/wire/scoreboard.h"

#define RTO_INITIAL_NS NS_PER_SEC
#define RTO_MIN_NS (200 * NS_PER_MS)
#define RTO_MAX_NS (120 * NS_PER_SEC)
#define ACK_DELAY_NS (40 * NS_PER_MS)

enum tcb_timer {
	TCB_TIMER_ACK,
	TCB_TIMER_REORDERING, /* what was overtaken has had its time */
	TCB_TIMER_TAIL_PROBE,
	TCB_TIMER_RETRANSMIT,
	TCB_TIMER_PERSIST,
	TCB_TIMER_IDLE, /* keep-alives, and the end of FIN-WAIT-2 */
	TCB_TIMER_COUNT
};

struct tcb {
	struct tcp_socket *tcp;
	struct tcp_negotiated negotiated;
	struct list link, due_link;
	struct timer timer;		     /* no later than the first deadline */
	uint64_t deadlines[TCB_TIMER_COUNT]; /* each a deadline, or 0 */
	bool simultaneous_open;		     /* the peer's SYN came while ours was on its way */
	int soft_error;			     /* what a timeout is reported as */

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
	uint64_t read_fast_until;	   /* the guest counts as a fast reader until then */
	uint64_t echo_rtt_ns;		   /* the round trip as data shows it, for an end that sends none */
	uint64_t tuned_at, tuned_position; /* how far the guest had read when its buffer was last sized */
};

static inline struct wire *tcb_wire(const struct tcb *tcb)
{
	return tcb->negotiated.path.wire;
}

static inline uint64_t tcb_now(const struct tcb *tcb)
{
	return wire_now(tcb_wire(tcb));
}

static inline bool tcb_opening(const struct tcb *tcb)
{
	return tcb->unacknowledged == SYN_POSITION;
}

/* The position past all that the guest has given to send. */
static inline int64_t tcb_end(const struct tcb *tcb)
{
	return MAX((int64_t)stream_buffer_end(&tcb->tcp->sending) + tcp_finishing(tcb->tcp), tcb->next);
}

/* tcb.c */
struct tcb *tcb_new(const struct tcp_negotiated *negotiated); /* NULL means ENOMEM */
void tcb_free(struct tcb *tcb);
/* The segment has completed the handshake. `syn_sent_at` is 0 if our SYN had to be repeated. */
void tcb_start(struct tcb *tcb, const struct segment *segment, uint64_t syn_sent_at);
void tcb_fit_path(struct tcb *tcb); /* its MTU may have shrunk */
void tcb_schedule(struct tcb *tcb); /* for tcb_output, in tcp_wire_finish_batch */

/* input.c. Each can end the connection, and free the control block. */
int tcb_receive_opening(struct tcb *tcb, const struct ip_packet *packet, const struct segment *segment);
int tcb_receive(struct tcb *tcb, const struct segment *segment);

/* recovery.c */
void tcb_take_ack(struct tcb *tcb, const struct segment *segment, int64_t ack, bool duplicate);
void tcb_take_rtt(struct tcb *tcb, uint64_t rtt_ns);
uint64_t tcb_rto_ns(const struct tcb *tcb);
void tcb_find_losses(struct tcb *tcb);
void tcb_assume_all_lost(struct tcb *tcb);

/* output.c. Each only queues: the wire must be flushed before the send buffer changes. */
void tcb_output(struct tcb *tcb);   /* all that is due and allowed */
bool tcb_send_new(struct tcb *tcb); /* one segment, if the peer's window has any room */
void tcb_resend(struct tcb *tcb, struct sent_range *range, int64_t size_max);
void tcb_send_ack(struct tcb *tcb);
void tcb_send_probe(struct tcb *tcb); /* a segment that the peer must answer */
bool tcb_window_update_due(const struct tcb *tcb);

/* timers.c */
void tcb_on_timer(struct timer *timer);
void tcb_expect_ack(struct tcb *tcb); /* after progress in either sending or acknowledging */
void tcb_set_timers(struct tcb *tcb); /* sets those that follow from its state, and the timer */
