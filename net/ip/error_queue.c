/* Fills and reads the error queues of TCP and UDP sockets. */
#include "net/ip/error_queue.h"

static const struct socket_address no_address;

static void append_report(const struct socket *s, struct sock_extended_err error,
			  const struct socket_address *reporter, struct buffer *out)
{
	const struct {
		struct sock_extended_err error;
		struct sockaddr_in6 reporter;
	} report = { error, reporter->in6 };
	if (s->family == AF_INET)
		control_append(out, SOL_IP, IP_RECVERR, &report, sizeof error + sizeof reporter->in);
	else
		control_append(out, SOL_IPV6, IPV6_RECVERR, &report, sizeof report);
}

void error_queue_push(struct inet_socket *inet, struct sock_extended_err error,
		      const struct socket_address *reporter, const struct socket_address *to,
		      struct reader packet)
{
	struct socket *s = &inet->socket;
	if (datagram_queue_full(s, &inet->errors))
		return;
	AUTO_BUFFER annotations = { 0 };
	append_report(s, error, reporter, &annotations);
	datagram_queue_push(s, &inet->errors, to, &annotations, packet);
	socket_wake(s, POLLERR);
}

int error_queue_stamps_wanted(const struct socket *s, const struct socket_message *m)
{
	int flags = s->options.timestamping;
	struct reader controls = m->control;
	for (struct control control; controls.left && control_next(&controls, &control) > 0;)
		if (control.level == SOL_SOCKET && is_timestamping(control.type))
			reader_copy(&control.data, &flags, sizeof flags);
	return flags & (SOF_TIMESTAMPING_TX_SCHED | SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_TX_ACK);
}

void error_queue_stamp(struct inet_socket *inet, int stamps, uint32_t id, struct reader packet)
{
	static const struct {
		int flag, kind;
	} moments[] = { { SOF_TIMESTAMPING_TX_SCHED, SCM_TSTAMP_SCHED },
			{ SOF_TIMESTAMPING_TX_SOFTWARE, SCM_TSTAMP_SND },
			{ SOF_TIMESTAMPING_TX_ACK, SCM_TSTAMP_ACK } };
	int options = inet->socket.options.timestamping;
	struct sock_extended_err report = { ENOMSG, SO_EE_ORIGIN_TIMESTAMPING };
	if (options & SOF_TIMESTAMPING_OPT_ID)
		report.ee_data = id;
	if (options & SOF_TIMESTAMPING_OPT_TSONLY)
		packet.left = 0;
	for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
		report.ee_info = moments[i].kind;
		if (stamps & moments[i].flag)
			error_queue_push(inet, report, &no_address, &no_address, packet);
	}
}

void error_queue_note_send(struct inet_socket *inet, int flags)
{
	if (!(flags & MSG_ZEROCOPY) || !inet->socket.options.zero_copy)
		return;
	inet->zero_copies_sent++;
	socket_wake(&inet->socket, POLLERR);
}

static bool has_completions(const struct inet_socket *inet)
{
	return inet->zero_copies_reported != inet->zero_copies_sent;
}

/* As in Linux, one report covers the whole range of sends that the guest has yet to hear of. */
static ssize_t take_completions(struct inet_socket *inet, struct socket_message *m)
{
	const struct sock_extended_err report = { .ee_origin = SO_EE_ORIGIN_ZEROCOPY,
						  .ee_code = SO_EE_CODE_ZEROCOPY_COPIED,
						  .ee_info = inet->zero_copies_reported,
						  .ee_data = inet->zero_copies_sent - 1 };
	append_report(&inet->socket, report, &no_address, &m->annotations);
	inet->zero_copies_reported = inet->zero_copies_sent;
	return 0;
}

ssize_t error_queue_receive(struct inet_socket *inet, struct socket_message *m)
{
	m->flags &= ~(MSG_PEEK | MSG_TRUNC | MSG_WAITALL);
	m->result_flags |= MSG_ERRQUEUE;
	if (has_completions(inet))
		return take_completions(inet, m);
	return datagram_queue_take(&inet->socket, &inet->errors, m);
}

uint32_t error_queue_poll(const struct inet_socket *inet)
{
	if (!inet->errors.cost && !has_completions(inet))
		return 0;
	return POLLERR | (inet->socket.options.errors_are_urgent ? POLLPRI : 0);
}
