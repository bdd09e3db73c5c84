/* The timers of a TCP connection: delayed ACK, retransmission, probes and keep-alive. The deadlines move with
 * nearly every segment, so they share one timer, which is left to fire early and is then set again. */
#include "net/tcp/wire/tcb.h"

#define TAIL_PROBE_MARGIN_NS (2 * NS_PER_MS)
enum { ORPHAN_BACKOFF_MAX = 8 }; /* about 2 minutes */

static bool orphaned(const struct tcb *tcb)
{
	return !tcp_base(tcb->tcp)->file && tcp_refuses_data(tcb->tcp);
}

static uint64_t user_timeout_ns(const struct tcb *tcb)
{
	return tcb->tcp->options.user_timeout_ms * NS_PER_MS;
}

/* The next timeout, which TCP_USER_TIMEOUT may bring forward. */
static uint64_t retry_deadline(const struct tcb *tcb)
{
	uint64_t deadline = tcb_now(tcb) + tcb_rto_ns(tcb);
	return user_timeout_ns(tcb) ? MIN(deadline, tcb->stalled_since + user_timeout_ns(tcb)) : deadline;
}

void tcb_expect_ack(struct tcb *tcb)
{
	int64_t outstanding = tcb->next - tcb->unacknowledged;
	tcb->deadlines[TCB_TIMER_TAIL_PROBE] = 0;
	if (outstanding && !tcb->deadlines[TCB_TIMER_RETRANSMIT])
		tcb->deadlines[TCB_TIMER_RETRANSMIT] = retry_deadline(tcb);
	/* The peer may delay the ACK of a lone segment. */
	if (outstanding && tcb->negotiated.sack && tcb->srtt_ns && tcb->recovery != RECOVERY_TIMEOUT)
		tcb->deadlines[TCB_TIMER_TAIL_PROBE] =
			tcb_now(tcb) + 2 * tcb->srtt_ns +
			(outstanding > tcb->mss ? TAIL_PROBE_MARGIN_NS : RTO_MIN_NS);
}

static uint64_t idle_deadline(const struct tcb *tcb)
{
	const struct tcp_options *options = &tcb->tcp->options;
	const struct socket *s = tcp_base(tcb->tcp);
	if (s->state == TCP_FIN_WAIT2 && orphaned(tcb))
		return tcb->heard_at + MAX(options->fin_timeout_s, 0) * NS_PER_SEC;
	if (!s->options.keep_alive || tcb->unacknowledged != tcb_end(tcb))
		return 0;
	return tcb->unanswered ? tcb->probed_at + options->keep_alive_interval_s * NS_PER_SEC
			       : tcb->heard_at + options->keep_alive_idle_s * NS_PER_SEC;
}

void tcb_set_timers(struct tcb *tcb)
{
	bool blocked = tcb->unacknowledged == tcb->next && tcb->next < tcb_end(tcb);
	if (!blocked) {
		tcb->deadlines[TCB_TIMER_PERSIST] = 0;
	} else if (!tcb->deadlines[TCB_TIMER_PERSIST]) {
		if (!tcb->backoff)
			tcb->stalled_since = tcb_now(tcb);
		tcb->deadlines[TCB_TIMER_PERSIST] = retry_deadline(tcb);
	}
	tcb->deadlines[TCB_TIMER_IDLE] = idle_deadline(tcb);

	uint64_t first = FOREVER;
	for (enum tcb_timer which = 0; which < TCB_TIMER_COUNT; which++)
		first = MIN(first, tcb->deadlines[which] ?: FOREVER);
	if (first < (timer_running(&tcb->timer) ? timer_deadline(&tcb->timer) : FOREVER))
		timer_start(&tcb->timer, first);
}

static void time_out(struct tcb *tcb)
{
	if (orphaned(tcb))
		tcp_abort(tcb->tcp, ETIMEDOUT);
	else
		tcp_fail(tcb->tcp, tcb->soft_error ?: ETIMEDOUT);
}

/* Counts one more try, or ends the connection and returns false. */
static bool try_again(struct tcb *tcb)
{
	struct net_ns *ns = tcp_base(tcb->tcp)->ns;
	int limit = tcb_opening(tcb) ? tcb->tcp->options.syn_retries : ns->settings.tcp_retries;
	ns->counters.tcp_timeouts++;
	bool exhausted = user_timeout_ns(tcb) ? tcb_now(tcb) - tcb->stalled_since >= user_timeout_ns(tcb)
					      : tcb->unanswered >= limit;
	if (exhausted || (orphaned(tcb) && tcb->backoff >= ORPHAN_BACKOFF_MAX)) {
		time_out(tcb);
		return false;
	}
	tcb->unanswered++;
	tcb->backoff++;
	return true;
}

static void on_ack_delay(struct tcb *tcb)
{
	tcb->interactive = false;
	tcb->ack_due = true;
}

/* Provokes an ACK that will show whether the last segments were lost (RFC 8985 section 7). */
static void on_tail_probe(struct tcb *tcb)
{
	struct sent_range *last = NULL;
	list_for_each(range, &tcb->board.ranges, struct sent_range, link)
		last = range->state == RANGE_DELIVERED ? last : range;
	if (!last)
		return;
	tcb->deadlines[TCB_TIMER_RETRANSMIT] = retry_deadline(tcb);
	if (tcb_send_new(tcb))
		return;
	if (last->end - last->start > tcb->mss && scoreboard_split(&tcb->board, last, last->end - tcb->mss))
		last = list_next(&tcb->board.ranges, last, link);
	tcb->probe_end = tcb->recovery ? 0 : last->end;
	tcb_resend(tcb, last, tcb->mss);
}

static void on_retransmit(struct tcb *tcb)
{
	if (!try_again(tcb))
		return;
	tcb->deadlines[TCB_TIMER_RETRANSMIT] = retry_deadline(tcb);
	tcb->deadlines[TCB_TIMER_TAIL_PROBE] = 0;
	if (tcb_opening(tcb))
		negotiated_queue_syn(&tcb->negotiated, tcb->simultaneous_open);
	else
		tcb_assume_all_lost(tcb);
}

/* The peer's window is closed, or too small to have been worth using. */
static void on_persist(struct tcb *tcb)
{
	if (tcb_send_new(tcb))
		tcb_expect_ack(tcb);
	else if (try_again(tcb))
		tcb_send_probe(tcb);
}

static void on_idle(struct tcb *tcb)
{
	if (tcp_base(tcb->tcp)->state == TCP_FIN_WAIT2 && orphaned(tcb)) {
		tcp_fail(tcb->tcp, 0);
		return;
	}
	uint64_t silence_ns = tcb_now(tcb) - tcb->heard_at;
	bool exhausted = user_timeout_ns(tcb) ? tcb->unanswered && silence_ns >= user_timeout_ns(tcb)
					      : tcb->unanswered >= tcb->tcp->options.keep_alive_probes;
	if (exhausted) {
		tcp_abort(tcb->tcp, tcb->soft_error ?: ETIMEDOUT);
		return;
	}
	tcb->unanswered++;
	tcb_send_probe(tcb);
}

void tcb_on_timer(struct timer *timer)
{
	static void (*const handlers[TCB_TIMER_COUNT])(struct tcb *) = {
		[TCB_TIMER_ACK] = on_ack_delay,		[TCB_TIMER_REORDERING] = tcb_find_losses,
		[TCB_TIMER_TAIL_PROBE] = on_tail_probe, [TCB_TIMER_RETRANSMIT] = on_retransmit,
		[TCB_TIMER_PERSIST] = on_persist,	[TCB_TIMER_IDLE] = on_idle,
	};
	struct tcb *tcb = container_of(timer, struct tcb, timer);
	struct tcp_socket *tcp = tcb->tcp;
	AUTO(socket) held = socket_get(tcp_base(tcp));
	uint64_t now = tcb_now(tcb);
	for (enum tcb_timer which = 0; which < TCB_TIMER_COUNT; which++) {
		if (!tcb->deadlines[which] || tcb->deadlines[which] > now)
			continue;
		tcb->deadlines[which] = 0;
		handlers[which](tcb);
		if (!tcp->transport)
			return;
	}
	tcb_output(tcb);
	tcb_set_timers(tcb);
	wire_flush(tcb_wire(tcb));
}
