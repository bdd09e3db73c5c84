/* What a socket reports beside its data: the error queue, the peer's pidfd, and its own figures. */
#include <fcntl.h>
#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <linux/sock_diag.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/guest/sockets.h"

enum { ABI_SO_PASSPIDFD = 76, ABI_SO_PEERPIDFD = 77, ABI_SCM_PIDFD = 4 };
enum { NUMBERED = SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_ID | SOF_TIMESTAMPING_OPT_TSONLY };

static struct pair udp_pair(void)
{
	int receiver = bound(SOCK_DGRAM, ip_address("127.0.0.1", 0));
	return (struct pair){ connected(SOCK_DGRAM, name_of(receiver)), receiver };
}

static struct sock_extended_err next_report(int fd, struct received *message)
{
	CHECK(events_of(fd, POLLERR) & POLLERR);
	receive(fd, MSG_ERRQUEUE, sizeof message->control, message);
	CHECK(message->header.msg_flags & MSG_ERRQUEUE);
	return *(struct sock_extended_err *)control_data(message, SOL_IP, IP_RECVERR);
}

static void expect_stamp(int fd, int kind, uint32_t id)
{
	struct received message;
	struct sock_extended_err report = next_report(fd, &message);
	EQUAL(report.ee_errno, ENOMSG);
	EQUAL(report.ee_origin, SO_EE_ORIGIN_TIMESTAMPING);
	EQUAL(report.ee_info, kind);
	EQUAL(report.ee_data, id);
	EQUAL(message.size, 0);
	const struct timespec *when = control_data(&message, SOL_SOCKET, SO_TIMESTAMPING);
	CHECK(labs(time(NULL) - when->tv_sec) < 60);
}

static void expect_no_report(int fd)
{
	FAILS(recv(fd, NULL, 0, MSG_ERRQUEUE), EAGAIN);
	CHECK(!(events_of(fd, 0) & POLLERR));
}

TEST(sent_datagrams_get_numbered_timestamps)
{
	struct pair p = udp_pair();
	OK(set_int(p.a, SOL_SOCKET, SO_TIMESTAMPING,
		   NUMBERED | SOF_TIMESTAMPING_TX_SCHED | SOF_TIMESTAMPING_TX_SOFTWARE));
	for (uint32_t id = 0; id < 2; id++) {
		say(p.a, "one");
		expect_stamp(p.a, SCM_TSTAMP_SCHED, id);
		expect_stamp(p.a, SCM_TSTAMP_SND, id);
	}
	expect_no_report(p.a);
}

TEST(one_send_can_ask_for_a_timestamp_with_its_packet)
{
	struct pair p = udp_pair();
	OK(set_int(p.a, SOL_SOCKET, SO_TIMESTAMPING, SOF_TIMESTAMPING_SOFTWARE));
	say(p.a, "plain");
	expect_no_report(p.a);
	int flags = SOF_TIMESTAMPING_TX_SOFTWARE;
	OK(send_control(p.a, "marked", SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof flags));
	struct received message;
	EQUAL(next_report(p.a, &message).ee_info, SCM_TSTAMP_SND);
	enum { HEADERS = 14 + 20 + 8 };
	SAME_STRING(message.text + HEADERS, "marked");
	flags = SOF_TIMESTAMPING_OPT_ID;
	FAILS(send_control(p.a, "x", SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof flags), EINVAL);
}

TEST(timestamps_of_a_stream_are_numbered_by_its_bytes)
{
	const int flags = NUMBERED | SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_TX_ACK;
	FAILS(set_int(OK(socket(AF_INET, SOCK_STREAM, 0)), SOL_SOCKET, SO_TIMESTAMPING, flags), EINVAL);
	struct pair p = tcp_pair();
	OK(set_int(p.a, SOL_SOCKET, SO_TIMESTAMPING, flags));
	for (uint32_t last = 4; last < 10; last += 5) {
		say(p.a, "hello");
		HEARS(p.b, 0, "hello");
		expect_stamp(p.a, SCM_TSTAMP_SND, last);
		expect_stamp(p.a, SCM_TSTAMP_ACK, last);
	}
	expect_no_report(p.a);
}

TEST(a_send_with_no_copy_reports_its_completion)
{
	FAILS(set_int(unix_pair(SOCK_STREAM).a, SOL_SOCKET, SO_ZEROCOPY, 1), EOPNOTSUPP);
	struct pair p = tcp_pair();
	EQUAL(send(p.a, "a", 1, MSG_ZEROCOPY), 1);
	HEARS(p.b, 0, "a");
	expect_no_report(p.a);
	OK(set_int(p.a, SOL_SOCKET, SO_ZEROCOPY, 1));
	for (uint32_t id = 0; id < 2; id++) {
		EQUAL(send(p.a, "b", 1, MSG_ZEROCOPY), 1);
		HEARS(p.b, 0, "b");
		struct received message;
		struct sock_extended_err report = next_report(p.a, &message);
		EQUAL(report.ee_origin, SO_EE_ORIGIN_ZEROCOPY);
		EQUAL(report.ee_code, SO_EE_CODE_ZEROCOPY_COPIED);
		CHECK(report.ee_info == id && report.ee_data == id);
	}
}

TEST(a_datagram_that_is_too_large_leaves_a_report)
{
	static const char large[65520];
	struct pair p = udp_pair();
	OK(set_int(p.a, SOL_IP, IP_RECVERR, 1));
	OK(set_int(p.a, SOL_SOCKET, SO_SELECT_ERR_QUEUE, 1));
	FAILS(send(p.a, large, sizeof large, 0), EMSGSIZE);
	CHECK(events_of(p.a, 0) & POLLPRI);
	struct received message;
	struct sock_extended_err report = next_report(p.a, &message);
	CHECK(report.ee_errno == EMSGSIZE && report.ee_origin == SO_EE_ORIGIN_LOCAL);
}

static void expect_own_pidfd(int fd)
{
	EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
	OK(syscall(SYS_pidfd_send_signal, fd, 0, NULL, 0));
	OK(syscall(SYS_pidfd_getfd, fd, fd, 0));
}

TEST(a_unix_socket_gives_pidfds_of_its_peer)
{
	struct pair p = unix_pair(SOCK_DGRAM);
	if (set_int(p.b, SOL_SOCKET, ABI_SO_PASSPIDFD, 1))
		test_skip("needs Linux 6.5");
	expect_own_pidfd(get_int(p.b, SOL_SOCKET, ABI_SO_PEERPIDFD));
	say(p.a, "x");
	struct received message;
	receive(p.b, 0, sizeof message.control, &message);
	expect_own_pidfd(*(int *)control_data(&message, SOL_SOCKET, ABI_SCM_PIDFD));
	int lone = OK(socket(AF_UNIX, SOCK_STREAM, 0)), fd;
	FAILS(getsockopt(lone, SOL_SOCKET, ABI_SO_PEERPIDFD, &fd, &(socklen_t){ sizeof fd }), ENODATA);
}

TEST(a_socket_tells_of_its_memory_and_its_peer)
{
	struct pair p = udp_pair();
	OK(set_int(p.b, SOL_SOCKET, SO_RCVBUF, 1));
	EQUAL(get_int(p.b, SOL_SOCKET, SO_BUF_LOCK), 2);
	for (int i = 0; i < 20; i++)
		say(p.a, "flood");
	uint32_t figures[SK_MEMINFO_VARS];
	OK(getsockopt(p.b, SOL_SOCKET, SO_MEMINFO, figures, &(socklen_t){ sizeof figures }));
	EQUAL(figures[SK_MEMINFO_RCVBUF], get_int(p.b, SOL_SOCKET, SO_RCVBUF));
	CHECK(figures[SK_MEMINFO_RMEM_ALLOC] > 0 && figures[SK_MEMINFO_DROPS] > 0);
	struct address peer = { sizeof peer.in };
	OK(getsockopt(p.a, SOL_SOCKET, SO_PEERNAME, &peer.any, &peer.size));
	CHECK(same_address(peer, name_of(p.b)));
}

TEST(the_type_of_service_sets_the_priority)
{
	int fd = udp_pair().a;
	OK(set_int(fd, SOL_IP, IP_TOS, 0x10));
	EQUAL(get_int(fd, SOL_SOCKET, SO_PRIORITY), 6);
}
