/* The options that decide which socket gets what, and how long TCP waits. */
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/udp.h>
#include <time.h>

#include "tests/guest/sockets.h"

static int attach(int fd, int name, struct sock_filter *code, size_t length)
{
	const struct sock_fprog program = { length, code };
	return setsockopt(fd, SOL_SOCKET, name, &program, sizeof program);
}

static void drop_everything(int fd)
{
	OK(attach(fd, SO_ATTACH_FILTER, &(struct sock_filter)BPF_STMT(BPF_RET, 0), 1));
}

static bool stays_quiet(int fd)
{
	return !OK(poll(&(struct pollfd){ fd, POLLIN }, 1, 50));
}

static int start_connecting(int listener, int option, int value)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	OK(set_int(fd, SOL_TCP, option, value));
	FAILS(connect_to(fd, name_of(listener)), EINPROGRESS);
	return fd;
}

TEST(a_filter_holds_back_a_stream_until_it_is_detached)
{
	enter_loopback_network();
	struct pair p = tcp_pair();
	drop_everything(p.b);
	say(p.a, "late");
	CHECK(stays_quiet(p.b));
	OK(set_int(p.b, SOL_SOCKET, SO_DETACH_FILTER, 0));
	HEARS(p.b, 0, "late");
}

TEST(a_listener_that_drops_everything_lets_a_connection_time_out)
{
	enter_loopback_network();
	int listener = listening(ip_address("127.0.0.1", 0), 4);
	drop_everything(listener);
	int fd = start_connecting(listener, TCP_USER_TIMEOUT, 100);
	CHECK(events_of(fd, POLLOUT) & POLLERR);
	EQUAL(get_int(fd, SOL_SOCKET, SO_ERROR), ETIMEDOUT);
	CHECK(stays_quiet(listener));
}

TEST(a_listener_can_demand_a_high_ttl)
{
	int listener = listening(ip_address("127.0.0.1", 0), 4);
	OK(set_int(listener, SOL_IP, IP_MINTTL, 200));
	start_connecting(listener, TCP_SYNCNT, 1);
	CHECK(stays_quiet(listener));
	int near = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(set_int(near, SOL_IP, IP_TTL, 255));
	OK(connect_to(near, name_of(listener)));
}

TEST(data_that_no_peer_takes_times_out)
{
	struct pair p = tcp_pair();
	OK(set_int(p.a, SOL_TCP, TCP_USER_TIMEOUT, 500));
	fill(p.a);
	CHECK(events_of(p.a, POLLERR) & POLLERR);
	EQUAL(get_int(p.a, SOL_SOCKET, SO_ERROR), ETIMEDOUT);
}

static int64_t now_ms(void)
{
	struct timespec now;
	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

TEST(a_close_lingers_only_while_data_is_unsent)
{
	struct pair idle = tcp_pair(), full = tcp_pair();
	OK(setsockopt(idle.a, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 1000 }, sizeof(struct linger)));
	say(idle.a, "taken");
	OK(close(idle.a));
	OK(setsockopt(full.a, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 1 }, sizeof(struct linger)));
	fill(full.a);
	int64_t start = now_ms();
	OK(close(full.a));
	CHECK(now_ms() - start >= 900);
}

TEST(a_program_picks_among_the_sockets_on_a_port)
{
	struct sock_filter by_first_digit[] = { BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
						BPF_STMT(BPF_ALU | BPF_SUB, '0'),
						BPF_STMT(BPF_RET | BPF_A, 0) };
	struct address address = ip_address("127.0.0.1", 0);
	int members[3], sender = OK(socket(AF_INET, SOCK_DGRAM, 0));
	FAILS(attach(sender, SO_ATTACH_REUSEPORT_CBPF, by_first_digit, 3), EINVAL);
	for (int i = 0; i < 3; i++) {
		members[i] = OK(socket(AF_INET, SOCK_DGRAM, 0));
		OK(set_int(members[i], SOL_SOCKET, SO_REUSEPORT, 1));
		OK(bind_to(members[i], address));
		address = name_of(members[i]);
	}
	OK(attach(members[1], SO_ATTACH_REUSEPORT_CBPF, by_first_digit, 3));
	for (int i = 0; i < 3; i++) {
		const char text[] = { (char)('0' + i), 0 };
		OK(send_to(sender, text, address));
		HEARS(members[i], 0, text);
	}
	OK(set_int(members[0], SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0));
	FAILS(set_int(members[1], SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0), ENOENT);
}

TEST(segments_arrive_whole_where_that_is_wanted)
{
	int receiver = bound(SOCK_DGRAM, ip_address("127.0.0.1", 0));
	int sender = connected(SOCK_DGRAM, name_of(receiver));
	OK(set_int(receiver, SOL_UDP, UDP_GRO, 1));
	OK(set_int(sender, SOL_UDP, UDP_SEGMENT, 4));
	say(sender, "aaaabbbbcc");
	struct received message;
	receive(receiver, 0, sizeof message.control, &message);
	SAME_STRING(message.text, "aaaabbbbcc");
	EQUAL(*(int *)control_data(&message, SOL_UDP, UDP_GRO), 4);
}

static int change_source(int fd, int name, const char *source)
{
	const struct ip_mreq_source request = { .imr_multiaddr = ip_address("232.1.1.1", 0).in.sin_addr,
						.imr_interface = { htonl(INADDR_LOOPBACK) },
						.imr_sourceaddr = ip_address(source, 0).in.sin_addr };
	return setsockopt(fd, SOL_IP, name, &request, sizeof request);
}

static void send_to_group(const char *source, int port)
{
	int fd = bound(SOCK_DGRAM, ip_address(source, 0));
	OK(setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &(struct in_addr){ htonl(INADDR_LOOPBACK) }, 4));
	OK(send_to(fd, source, ip_address("232.1.1.1", port)));
}

TEST(a_member_of_a_group_chooses_its_sources)
{
	enter_loopback_network();
	int fd = bound(SOCK_DGRAM, ip_address("0.0.0.0", 0));
	FAILS(change_source(fd, IP_BLOCK_SOURCE, "127.0.0.2"), EINVAL);
	OK(change_source(fd, IP_ADD_SOURCE_MEMBERSHIP, "127.0.0.2"));
	FAILS(change_source(fd, IP_BLOCK_SOURCE, "127.0.0.3"), EINVAL);
	send_to_group("127.0.0.3", port_of(fd));
	send_to_group("127.0.0.2", port_of(fd));
	HEARS(fd, 0, "127.0.0.2");
	FAILS(change_source(fd, IP_DROP_SOURCE_MEMBERSHIP, "127.0.0.3"), EADDRNOTAVAIL);
	OK(change_source(fd, IP_DROP_SOURCE_MEMBERSHIP, "127.0.0.2"));

	const struct ip_mreq all = { ip_address("232.1.1.1", 0).in.sin_addr, { htonl(INADDR_LOOPBACK) } };
	OK(setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &all, sizeof all));
	OK(change_source(fd, IP_BLOCK_SOURCE, "127.0.0.2"));
	send_to_group("127.0.0.2", port_of(fd));
	send_to_group("127.0.0.3", port_of(fd));
	HEARS(fd, 0, "127.0.0.3");
}

TEST(a_socket_narrows_its_own_range_of_ports)
{
	enum { ABI_IP_LOCAL_PORT_RANGE = 51, PORT = 40123 };
	enter_loopback_network();
	int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
	if (set_int(fd, SOL_IP, ABI_IP_LOCAL_PORT_RANGE, (int)((uint32_t)PORT << 16 | PORT)))
		test_skip("needs Linux 6.3");
	FAILS(set_int(fd, SOL_IP, ABI_IP_LOCAL_PORT_RANGE, 1 << 16 | 2), EINVAL);
	OK(bind_to(fd, ip_address("127.0.0.1", 0)));
	EQUAL(port_of(fd), PORT);
}

TEST(the_smaller_segment_size_holds_for_both_sides)
{
	int listener = listening(ip_address("127.0.0.1", 0), 1);
	start_connecting(listener, TCP_MAXSEG, 1000);
	EQUAL(get_int(OK(accept(listener, NULL, NULL)), SOL_TCP, TCP_MAXSEG), 988);
}

TEST(fast_open_sends_at_once_when_it_has_a_cookie)
{
	enter_loopback_network();
	int setting = open("/proc/sys/net/ipv4/tcp_fastopen", O_WRONLY);
	if (setting < 0)
		test_skip("needs to change the settings of its network");
	EQUAL(write(setting, "3", 1), 1);
	int listener = listening(ip_address("127.0.0.1", 0), 4);
	OK(set_int(listener, SOL_TCP, TCP_FASTOPEN, 4));
	struct address to = name_of(listener);
	int first = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	FAILS(sendto(first, "one", 3, MSG_FASTOPEN, &to.any, to.size), EINPROGRESS);
	OK(accept(listener, NULL, NULL));
	int second = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	EQUAL(sendto(second, "two", 3, MSG_FASTOPEN, &to.any, to.size), 3);
	int server = OK(accept(listener, NULL, NULL));
	HEARS(server, 0, "two");
	struct tcp_info info;
	OK(getsockopt(server, SOL_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }));
	CHECK(info.tcpi_options & TCPI_OPT_SYN_DATA);
}
