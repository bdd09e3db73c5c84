/* TIME-WAIT: acknowledging the peer's FIN again, and keeping old segments out of a new connection. */
#include "net/tcp/wire/minisock.h"

#define TIME_WAIT_NS (60 * NS_PER_SEC)

static void expire(struct timer *timer)
{
	minisock_free(container_of(timer, struct minisock, timer));
}

void time_wait_enter(const struct tcp_negotiated *negotiated, int64_t own_end, int64_t peer_end)
{
	struct wire *wire = negotiated->path.wire;
	size_t limit = MIN(wire->interface->ns->settings.tcp_time_wait_max, TCP_TIME_WAIT_MAX);
	struct minisock *mini =
		limit ? minisock_new(&wire->tcp.time_wait, limit, negotiated, expire, TIME_WAIT_NS) : NULL;
	if (!mini)
		return;
	mini->own_end = own_end;
	mini->peer_end = peer_end;
}

/* RFC 6191. */
static bool starts_anew(const struct minisock *mini, const struct segment *segment)
{
	const struct tcp_negotiated *negotiated = &mini->negotiated;
	if ((segment->flags & (TH_SYN | TH_ACK | TH_RST)) != TH_SYN)
		return false;
	if (negotiated->stamps && segment->has_stamps && segment->stamp != negotiated->peer_stamp)
		return serial_before(negotiated->peer_stamp, segment->stamp);
	return !serial_before(segment->seq, negotiated->peer_base + mini->peer_end);
}

bool time_wait_receive(struct minisock *mini, const struct segment *segment)
{
	const struct tcp_negotiated *negotiated = &mini->negotiated;
	bool anew = starts_anew(mini, segment), reset = segment->flags & TH_RST;
	/* As Linux does by default, so that a peer whose SYN was taken for an old one gets through. */
	if (anew || (reset && segment->seq == (uint32_t)(negotiated->peer_base + mini->peer_end)))
		minisock_free(mini);
	else if (!reset && segment_length(segment))
		negotiated_queue(negotiated,
				 negotiated_segment(negotiated, TH_ACK, mini->own_end, mini->peer_end));
	return !anew;
}
