/* setsockopt and getsockopt for level SOL_TCP, with TCP_INFO. */
#include "net/options.h"

#include <limits.h>

#include "net/tcp/transport.h"

enum {
	KEEP_ALIVE_SECONDS_MAX = 32767,
	PROBES_MAX = 127,
	SEGMENT_MIN = 88,
	SEGMENT_MAX = 32767,
	SEGMENT_DEFAULT = 536,
	HEADERS_V4 = 52, /* of IP and of TCP with timestamps */
	HEADERS_V6 = 72,
	INITIAL_WINDOW_SEGMENTS = 10,
	RETRANSMIT_MIN_US = 200000,
	RETRANSMIT_MAX_S = 120,
	RETRANSMISSIONS_MAX = 255,
	FIN_TIMEOUT_MAX_S = 120,
};

static const struct int_option plain_options[] = {
	FLAG_OPTION(TCP_NODELAY, struct tcp_options, no_delay),
	FLAG_OPTION(TCP_CORK, struct tcp_options, cork),
	FLAG_OPTION(TCP_QUICKACK, struct tcp_options, quick_ack),
	RANGE_OPTION(TCP_KEEPIDLE, struct tcp_options, keep_alive_idle_s, 1, KEEP_ALIVE_SECONDS_MAX),
	RANGE_OPTION(TCP_KEEPINTVL, struct tcp_options, keep_alive_interval_s, 1, KEEP_ALIVE_SECONDS_MAX),
	RANGE_OPTION(TCP_KEEPCNT, struct tcp_options, keep_alive_probes, 1, PROBES_MAX),
	RANGE_OPTION(TCP_USER_TIMEOUT, struct tcp_options, user_timeout_ms, 0, INT_MAX),
	RANGE_OPTION(TCP_SYNCNT, struct tcp_options, syn_retries, 1, PROBES_MAX),
	RANGE_OPTION(TCP_LINGER2, struct tcp_options, fin_timeout_s, -1, FIN_TIMEOUT_MAX_S),
	RANGE_OPTION(TCP_MAXSEG, struct tcp_options, max_segment, 0, SEGMENT_MAX),
	RANGE_OPTION(TCP_WINDOW_CLAMP, struct tcp_options, window_clamp, 0, INT_MAX),
	RANGE_OPTION(TCP_DEFER_ACCEPT, struct tcp_options, defer_accept_s, 0, INT_MAX),
	RANGE_OPTION(TCP_INQ, struct tcp_options, want_queued, 0, 1),
	RANGE_OPTION(TCP_FASTOPEN_CONNECT, struct tcp_options, fast_open_connect, 0, 1),
	RANGE_OPTION(TCP_FASTOPEN, struct tcp_options, fast_open_queue, 0, INT_MAX),
	RANGE_OPTION(TCP_NOTSENT_LOWAT, struct tcp_options, unsent_low_water, INT_MIN, INT_MAX),
	{ 0 },
};

static int set_congestion(struct tcp_socket *tcp, struct reader value)
{
	char name[TCP_CONGESTION_NAME_SIZE] = "";
	if (!value.left)
		return -EINVAL;
	reader_copy(&value, name, MIN(value.left, sizeof name - 1));
	if (strcmp(name, "cubic") != 0 && strcmp(name, "reno") != 0)
		return -ENOENT;
	strncpy(tcp->options.congestion, name, sizeof tcp->options.congestion);
	return 0;
}

/* Linux counts the time in retransmissions, each of which waits twice as long as the last. */
static int round_to_retransmissions(int wanted_s)
{
	int total_s = 0;
	for (int count = 0, step_s = 1; total_s < wanted_s && count < RETRANSMISSIONS_MAX; count++) {
		total_s += step_s;
		step_s = MIN(step_s * 2, RETRANSMIT_MAX_S);
	}
	return total_s;
}

/* The value that an option takes when it is asked for `wanted`. */
static int clamp_option(const struct socket *s, int name, int wanted)
{
	switch (name) {
	case TCP_DEFER_ACCEPT:
		return round_to_retransmissions(wanted);
	case TCP_LINGER2:
		return wanted < 0 ? -1 : MIN(wanted ?: s->ns->settings.tcp_fin_timeout_s, FIN_TIMEOUT_MAX_S);
	case TCP_WINDOW_CLAMP:
		return wanted ? MAX(wanted, RECEIVE_BUFFER_MIN / 2) : 0;
	case TCP_FASTOPEN:
		return MIN(wanted, s->ns->settings.backlog_max);
	default:
		return wanted;
	}
}

static bool too_late_for(const struct socket *s, int name, int value)
{
	if (name == TCP_FASTOPEN)
		return s->state != TCP_CLOSE && s->state != TCP_LISTEN;
	return s->state != TCP_CLOSE &&
	       (name == TCP_FASTOPEN_CONNECT || (name == TCP_WINDOW_CLAMP && !value));
}

int tcp_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value)
{
	struct tcp_socket *tcp = tcp_of(s);
	if (level != SOL_TCP)
		return inet_set_option(c, s, level, name, value);
	if (name == TCP_CONGESTION)
		return set_congestion(tcp, value);
	if (name == TCP_ULP) /* as on a Linux with no such module, kernel TLS among them */
		return value.left ? -ENOENT : -EINVAL;
	int number;
	if (!reader_copy(&value, &number, sizeof number) ||
	    (name == TCP_MAXSEG && number && number < SEGMENT_MIN))
		return -EINVAL;
	if (name == TCP_FASTOPEN_CONNECT && !(s->ns->settings.tcp_fast_open & 1))
		return -EOPNOTSUPP;
	if (too_late_for(s, name, number))
		return -EINVAL;
	int err = int_option_set(plain_options, &tcp->options, name, clamp_option(s, name, number));
	if (name == TCP_NOTSENT_LOWAT)
		tcp_sent(tcp);
	if ((name == TCP_CORK && !number) || (name == TCP_NODELAY && number))
		tcp_push(tcp);
	return err;
}

void tcp_option_changed(struct socket *s)
{
	struct tcp_socket *tcp = tcp_of(s);
	wait_wake(&tcp->room_waiters, 0); /* a listener's filter may have gone */
	if (tcp->transport && tcp->transport->changed)
		tcp->transport->changed(tcp);
}

static struct tcp_info describe(const struct tcp_socket *tcp)
{
	struct tcp_info info = {
		.tcpi_state = tcp->inet.socket.state,
		.tcpi_options = tcp->opened_fast ? TCPI_OPT_SYN_DATA : 0,
		.tcpi_rto = RETRANSMIT_MIN_US,
		.tcpi_snd_mss = tcp->options.max_segment ?: SEGMENT_DEFAULT,
		.tcpi_snd_ssthresh = INT_MAX,
		.tcpi_snd_cwnd = INITIAL_WINDOW_SEGMENTS,
		.tcpi_unacked =
			tcp->inet.socket.queued, /* these two are how Linux shows a listener's queue */
		.tcpi_sacked = tcp->inet.socket.backlog,
	};
	if (!tcp->transport)
		return info;
	info.tcpi_pmtu = MIN(tcp->interface->mtu, UINT16_MAX);
	info.tcpi_advmss =
		MAX((int)info.tcpi_pmtu - (ip_is_v4(tcp->inet.remote.address) ? HEADERS_V4 : HEADERS_V6),
		    SEGMENT_MIN);
	info.tcpi_snd_mss = info.tcpi_rcv_mss =
		MIN(info.tcpi_advmss, (uint32_t)tcp->options.max_segment ?: UINT32_MAX);
	info.tcpi_rcv_space = tcp_receive_room(tcp);
	if (tcp->transport->describe)
		tcp->transport->describe(tcp, &info);
	return info;
}

/* Linux's struct goes on past libc's. Readers go by its length, so it ends with the last figure that is
 * known. */
void tcp_append_info(const struct tcp_socket *tcp, struct buffer *out)
{
	const struct tcp_info start = describe(tcp);
	const struct {
		uint64_t pacing_rate, max_pacing_rate, bytes_acked, bytes_received;
	} rest = { UINT64_MAX, UINT64_MAX, tcp->sending.start,
		   stream_buffer_end(&tcp->received) + tcp->peer_finished };
	buffer_append(out, &start, sizeof start);
	buffer_append(out, &rest, sizeof rest);
}

int tcp_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	const struct tcp_socket *tcp = tcp_of(s);
	if (level != SOL_TCP)
		return inet_get_option(c, s, level, name, out);
	switch (name) {
	case TCP_INFO:
		tcp_append_info(tcp, out);
		return 0;
	case TCP_ULP:
		return 0;
	case TCP_MAXSEG:
		return option_give_int(out, describe(tcp).tcpi_snd_mss);
	case TCP_CONGESTION:
		return option_give(out, tcp->options.congestion, sizeof tcp->options.congestion);
	default:
		return int_option_get(plain_options, &tcp->options, name, out);
	}
}
