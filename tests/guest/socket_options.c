/* The effects of socket options: filters, segments, ancillary data, deferred accepts and Fast Open. */
#include <linux/filter.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

static struct sockaddr_in address;

static int set_int(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof value);
}

static int get_int(int fd, int level, int name)
{
	int value;
	OK(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof value }));
	return value;
}

static int bound(int type)
{
	int fd = OK(socket(AF_INET, type, 0));
	address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	OK(bind(fd, &address, sizeof address));
	OK(getsockname(fd, &address, &(socklen_t){ sizeof address }));
	if (type == SOCK_DGRAM)
		OK(connect(fd, &address, sizeof address));
	else
		OK(listen(fd, 4));
	return fd;
}

static int client(void)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(connect(fd, &address, sizeof address));
	return fd;
}

static bool turns_readable(int fd, int timeout_ms)
{
	return OK(poll(&(struct pollfd){ fd, POLLIN }, 1, timeout_ms));
}

/* Receives one byte, and gives the data of a control message that must come with it. */
static void *control_of(int fd, int level, int type)
{
	static _Alignas(struct cmsghdr) char space[256];
	struct msghdr m = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
			    .msg_iovlen = 1,
			    .msg_control = space,
			    .msg_controllen = sizeof space };
	EQUAL(recvmsg(fd, &m, 0), 1);
	struct cmsghdr *c = CMSG_FIRSTHDR(&m);
	while (c && (c->cmsg_level != level || c->cmsg_type != type))
		c = CMSG_NXTHDR(&m, c);
	CHECK(c);
	return CMSG_DATA(c);
}

static int attach(int fd, struct sock_filter *code, size_t length)
{
	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){ length, code },
			  sizeof(struct sock_fprog));
}

TEST(a_filter_sees_the_headers_and_drops_or_shortens)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF + 9),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_UDP, 0, 3),
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, sizeof(struct udphdr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'o' << 8 | 'k', 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct udphdr) + 4),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	int fd = bound(SOCK_DGRAM);
	FAILS(set_int(fd, SOL_SOCKET, SO_DETACH_FILTER, 0), ENOENT);
	FAILS(attach(fd, code, 4), EINVAL);
	OK(attach(fd, code, 6));
	put(fd, "no");
	put(fd, "o");
	put(fd, "okay then");
	SAME_STRING(got(fd), "okay");
	socklen_t length = 0;
	OK(getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, NULL, &length));
	EQUAL(length, 6);
	OK(set_int(fd, SOL_SOCKET, SO_LOCK_FILTER, 1));
	FAILS(set_int(fd, SOL_SOCKET, SO_DETACH_FILTER, 0), EPERM);
	FAILS(set_int(fd, SOL_SOCKET, SO_LOCK_FILTER, 0), EPERM);
}

TEST(a_filter_shortens_unix_datagrams)
{
	int pair[2];
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	OK(attach(pair[0], &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 2), 1));
	put(pair[1], "text");
	SAME_STRING(got(pair[0]), "te");
}

TEST(a_send_is_cut_into_segments)
{
	static char many[1000];
	int fd = bound(SOCK_DGRAM);
	OK(set_int(fd, SOL_UDP, UDP_SEGMENT, 3));
	put(fd, "onetwo3");
	SAME_STRING(got(fd), "one");
	SAME_STRING(got(fd), "two");
	SAME_STRING(got(fd), "3");
	FAILS(write(fd, many, sizeof many), EINVAL);
}

TEST(a_datagram_tells_where_it_went_and_when)
{
	struct timespec stamp;
	int fd = bound(SOCK_DGRAM);
	FAILS(ioctl(fd, SIOCGSTAMPNS, &stamp), ENOENT);
	put(fd, "x");
	got(fd);
	OK(ioctl(fd, SIOCGSTAMPNS, &stamp));
	CHECK(labs(stamp.tv_sec - time(NULL)) < 10);
	OK(set_int(fd, SOL_IP, IP_RECVORIGDSTADDR, 1));
	put(fd, "x");
	EQUAL(memcmp(control_of(fd, SOL_IP, IP_ORIGDSTADDR), &address, sizeof address), 0);
	OK(set_int(fd, SOL_SOCKET, SO_TIMESTAMP, 1));
	OK(set_int(fd, SOL_SOCKET, SO_TIMESTAMPING,
		   SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE));
	put(fd, "x");
	memcpy(&stamp, control_of(fd, SOL_SOCKET, SO_TIMESTAMPING), sizeof stamp);
	CHECK(labs(stamp.tv_sec - time(NULL)) < 10);
}

TEST(a_deferred_connection_is_accepted_once_it_has_data)
{
	int listener = bound(SOCK_STREAM);
	OK(set_int(listener, SOL_TCP, TCP_DEFER_ACCEPT, 20));
	EQUAL(get_int(listener, SOL_TCP, TCP_DEFER_ACCEPT), 31);
	int silent = client(), reset = client(), talking = client();
	OK(setsockopt(reset, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger)));
	close(reset);
	CHECK(!turns_readable(listener, 50));
	put(talking, "hello");
	SAME_STRING(got(OK(accept(listener, NULL, NULL))), "hello");
	CHECK(!turns_readable(listener, 0));
	OK(shutdown(silent, SHUT_WR));
	CHECK(turns_readable(listener, 5000));
	client();
	close(listener);
}

TEST(a_deferral_ends_in_time)
{
	int listener = bound(SOCK_STREAM);
	OK(set_int(listener, SOL_TCP, TCP_DEFER_ACCEPT, 1));
	client();
	CHECK(turns_readable(listener, 8000));
}

TEST(fast_open_connects_and_sends)
{
	if (!(strtol(text_of("/proc/sys/net/ipv4/tcp_fastopen"), NULL, 10) & 1))
		test_skip("the host has turned Fast Open off");
	int listener = bound(SOCK_STREAM), fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	EQUAL(sendto(fd, "hello", 5, MSG_FASTOPEN, &address, sizeof address), 5);
	FAILS(sendto(fd, "hello", 5, MSG_FASTOPEN, &address, sizeof address), EISCONN);
	FAILS(set_int(fd, SOL_TCP, TCP_FASTOPEN_CONNECT, 1), EINVAL);
	int server = OK(accept(listener, NULL, NULL));
	OK(set_int(server, SOL_TCP, TCP_INQ, 1));
	EQUAL(*(int *)control_of(server, SOL_TCP, TCP_CM_INQ), 4);
}

TEST(a_low_water_mark_bounds_what_is_unsent)
{
	static char block[4096];
	bound(SOCK_STREAM);
	int fd = client(), unsent;
	OK(set_int(fd, SOL_TCP, TCP_NOTSENT_LOWAT, 16384));
	while (send(fd, block, sizeof block, MSG_DONTWAIT) > 0)
		continue;
	OK(ioctl(fd, SIOCOUTQNSD, &unsent));
	CHECK(unsent > 0 && unsent < 128 << 10);
}

TEST(tcp_options_are_clamped)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	const int cases[][3] = { { TCP_LINGER2, 500, 120 },
				 { TCP_LINGER2, -5, -1 },
				 { TCP_WINDOW_CLAMP, 1, 1152 },
				 { TCP_DEFER_ACCEPT, -5, 0 } };
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		OK(set_int(fd, SOL_TCP, cases[i][0], cases[i][1]));
		EQUAL(get_int(fd, SOL_TCP, cases[i][0]), cases[i][2]);
	}
}

SANDBOX_TEST(localhost_resolves_in_each_configured_family)
{
	struct addrinfo *found, hints = { AI_ADDRCONFIG, AF_INET };
	EQUAL(getaddrinfo("localhost", NULL, &hints, &found), 0);
	hints.ai_family = AF_INET6;
	EQUAL(getaddrinfo("::1", NULL, &hints, &found), 0);
}

TEST(a_connection_counts_its_bytes)
{
	struct {
		struct tcp_info start;
		uint64_t pacing_rates[2], bytes_acked, bytes_received;
	} info;
	int listener = bound(SOCK_STREAM);
	put(client(), "hello");
	int server = OK(accept(listener, NULL, NULL));
	got(server);
	OK(getsockopt(server, SOL_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }));
	EQUAL(info.bytes_received, 5);
	EQUAL(info.bytes_acked, 0);
}
