/* TIME-WAIT: acknowledging the peer's FIN again, and keeping old segments out of a new connection. */
#include "net/tcp/wire/minisock.h"

#define TIME_WAIT_NS (60 * NS_PER_SEC)

static void expire(struct timer *timer)
{
	minisock_free(container_of(timer, struct minisock, timer));
}

void time_wait_enter(const struct terms *terms, int64_t own_end, int64_t peer_end)
{
	struct minisock *mini = minisock_new(&terms->path.wire->tcp.time_wait, TCP_TIME_WAIT_MAX, terms,
					     expire, TIME_WAIT_NS);
	if (!mini)
		return;
	mini->own_end = own_end;
	mini->peer_end = peer_end;
}

/* RFC 6191. */
static bool starts_anew(const struct minisock *mini, const struct segment *segment)
{
	const struct terms *terms = &mini->terms;
	if ((segment->flags & (TH_SYN | TH_ACK | TH_RST)) != TH_SYN)
		return false;
	if (terms->stamps && segment->has_stamps && segment->stamp != terms->peer_stamp)
		return serial_before(terms->peer_stamp, segment->stamp);
	return !serial_before(segment->seq, terms->peer_base + mini->peer_end);
}

bool time_wait_receive(struct minisock *mini, const struct segment *segment)
{
	const struct terms *terms = &mini->terms;
	bool anew = starts_anew(mini, segment), reset = segment->flags & TH_RST;
	/* As Linux does by default, so that a peer whose SYN was taken for an old one gets through. */
	if (anew || (reset && segment->seq == (uint32_t)(terms->peer_base + mini->peer_end)))
		minisock_free(mini);
	else if (!reset && segment_length(segment))
		terms_queue(terms, terms_segment(terms, TH_ACK, mini->own_end, mini->peer_end));
	return !anew;
}
