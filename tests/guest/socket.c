/* What all sockets share: making them, addresses, options, timeouts and the calls that move data. */
#include <sys/stat.h>
#include <sys/time.h>

#include "tests/guest/sockets.h"

TEST(socket_checks_its_arguments)
{
	FAILS(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
	FAILS(socket(1000, SOCK_STREAM, 0), EAFNOSUPPORT);
	FAILS(socket(AF_INET, 75, 0), EINVAL);
	FAILS(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
	FAILS(socket(AF_INET, SOCK_RAW, 0), EPROTONOSUPPORT);
	FAILS(socket(AF_INET, SOCK_RDM, 0), ESOCKTNOSUPPORT);
	FAILS(socket(AF_UNIX, SOCK_STREAM, 6), EPROTONOSUPPORT);
	FAILS(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){ 0 }), EOPNOTSUPP);
	FAILS(socketpair(AF_UNIX, SOCK_STREAM, 0, bad_address), EFAULT);
}

TEST(a_socket_is_a_file_with_flags)
{
	int fd = OK(socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	struct stat status;
	OK(fstat(fd, &status));
	EQUAL(status.st_mode, S_IFSOCK | 0777);
	EQUAL(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
	EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
	FAILS(lseek(fd, 0, SEEK_SET), ESPIPE);
	EQUAL(get_int(fd, SOL_SOCKET, SO_DOMAIN), AF_INET6);
	EQUAL(get_int(fd, SOL_SOCKET, SO_TYPE), SOCK_DGRAM);
	EQUAL(get_int(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_UDP);
}

TEST(other_files_are_no_sockets)
{
	int fd = OK(open(".", O_RDONLY));
	FAILS(listen(fd, 1), ENOTSOCK);
	FAILS(listen(-1, 1), EBADF);
	FAILS(recv(fd, &fd, 1, 0), ENOTSOCK);
	FAILS(connect(fd, bad_address, 16), EFAULT);
	FAILS(accept(OK(open(".", O_PATH)), NULL, NULL), EBADF);
}

TEST(a_name_is_cut_to_the_room_for_it)
{
	int fd = bound(SOCK_DGRAM, ip_address("127.0.0.1", 0));
	struct address name = { .size = 2 };
	OK(getsockname(fd, &name.any, &name.size));
	EQUAL(name.size, sizeof name.in);
	EQUAL(name.in.sin_family, AF_INET);
	EQUAL(name.in.sin_port, 0);
	FAILS(getsockname(fd, &name.any, &(socklen_t){ -1 }), EINVAL);
	FAILS(getsockname(fd, bad_address, &name.size), EFAULT);
	FAILS(getpeername(fd, &name.any, &name.size), ENOTCONN);
	FAILS(bind(fd, &name.any, 129), EINVAL);
}

TEST(options_keep_their_values)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(set_int(fd, SOL_SOCKET, SO_KEEPALIVE, 7));
	EQUAL(get_int(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
	OK(set_int(fd, SOL_SOCKET, SO_RCVBUF, 10000));
	EQUAL(get_int(fd, SOL_SOCKET, SO_RCVBUF), 20000);
	OK(set_int(fd, SOL_SOCKET, SO_SNDBUF, 1));
	EQUAL(get_int(fd, SOL_SOCKET, SO_SNDBUF), 4608);
	OK(set_int(fd, SOL_TCP, TCP_KEEPIDLE, 30));
	EQUAL(get_int(fd, SOL_TCP, TCP_KEEPIDLE), 30);
	OK(set_int(fd, SOL_IP, IP_TTL, 9));
	EQUAL(get_int(fd, SOL_IP, IP_TTL), 9);
	struct linger linger = { 5, 3 };
	OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
	OK(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){ sizeof linger }));
	CHECK(linger.l_onoff == 1 && linger.l_linger == 3);
}

TEST(bad_options_are_refused)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0)), value = 0;
	socklen_t size = sizeof value;
	FAILS(set_int(fd, SOL_SOCKET, 9999, 1), ENOPROTOOPT);
	FAILS(set_int(fd, SOL_SOCKET, SO_TYPE, 1), ENOPROTOOPT);
	FAILS(set_int(fd, SOL_IPV6, IPV6_V6ONLY, 1), ENOPROTOOPT);
	FAILS(set_int(fd, SOL_TCP, TCP_KEEPCNT, 0), EINVAL);
	FAILS(set_int(fd, SOL_IP, IP_TTL, 256), EINVAL);
	FAILS(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &value, 1), EINVAL);
	FAILS(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, bad_address, size), EFAULT);
	FAILS(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_usec = -1 },
			 sizeof(struct timeval)),
	      EDOM);
	FAILS(getsockopt(fd, IPPROTO_UDP, 1, &value, &size), EOPNOTSUPP);
	FAILS(set_int(unix_pair(SOCK_STREAM).a, SOL_TCP, TCP_NODELAY, 1), EOPNOTSUPP);
}

static void set_timeout(int fd, int name, long ms)
{
	struct timeval timeout = { ms / 1000, ms % 1000 * 1000 };
	OK(setsockopt(fd, SOL_SOCKET, name, &timeout, sizeof timeout));
}

TEST(timeouts_end_a_wait)
{
	struct pair pair = unix_pair(SOCK_STREAM);
	int listener = listening(ip_address("127.0.0.1", 0), 1);
	set_timeout(pair.a, SO_RCVTIMEO, 10);
	set_timeout(pair.a, SO_SNDTIMEO, 10);
	set_timeout(listener, SO_RCVTIMEO, 10);
	FAILS(read(pair.a, &(char){ 0 }, 1), EAGAIN);
	fill(pair.a);
	FAILS(write(pair.a, "x", 1), EAGAIN);
	FAILS(accept(listener, NULL, NULL), EAGAIN);
}

static int wakened;

static void write_to_wakened(int signo)
{
	say(wakened, "x");
}

static void do_nothing(int signo)
{
}

TEST(only_a_call_with_no_timeout_restarts)
{
	struct pair pair = unix_pair(SOCK_STREAM);
	wakened = pair.b;
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = write_to_wakened, .sa_flags = SA_RESTART },
		     NULL));
	ualarm(10000, 0);
	HEARS(pair.a, 0, "x");
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART }, NULL));
	set_timeout(pair.a, SO_RCVTIMEO, 5000);
	ualarm(10000, 10000);
	FAILS(recv(pair.a, &(char){ 0 }, 1, 0), EINTR);
	ualarm(0, 0);
}

TEST(messages_are_gathered_and_scattered)
{
	struct pair pair = unix_pair(SOCK_DGRAM);
	char first[3] = "", second[3] = "";
	struct msghdr out = { .msg_iov = (struct iovec[]){ { "abc", 3 }, { "de", 2 } }, 2 };
	struct msghdr in = { .msg_iov = (struct iovec[]){ { first, 2 }, { second, 2 } }, 2 };
	EQUAL(sendmsg(pair.a, &out, 0), 5);
	EQUAL(recvmsg(pair.b, &in, MSG_TRUNC), 5);
	EQUAL(in.msg_flags, MSG_TRUNC);
	SAME_STRING(first, "ab");
	SAME_STRING(second, "cd");
	out.msg_iovlen = 1025;
	FAILS(sendmsg(pair.a, &out, 0), EMSGSIZE);
	FAILS(sendmsg(pair.a, bad_address, 0), EFAULT);
}

TEST(a_fault_loses_no_bytes_of_a_stream)
{
	struct pair pair = tcp_pair();
	FAILS(send(pair.a, bad_address, 1, 0), EFAULT);
	say(pair.a, "kept");
	FAILS(recv(pair.b, bad_address, 4, 0), EFAULT);
	HEARS(pair.b, 0, "kept");
}

TEST(many_messages_go_in_one_call)
{
	struct pair pair = unix_pair(SOCK_DGRAM);
	char texts[3][8] = { "one", "three" };
	struct iovec iovs[] = { { texts[0], 3 }, { texts[1], 5 }, { bad_address, 1 } };
	struct mmsghdr messages[3] = { 0 };
	for (int i = 0; i < 3; i++)
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &iovs[i], 1 };
	EQUAL(sendmmsg(pair.a, messages, 3, 0), 2);
	EQUAL(messages[1].msg_len, 5);
	memset(texts, 0, sizeof texts);
	FAILS(recvmmsg(pair.b, messages, 3, 0, &(struct timespec){ -1 }), EINVAL);
	EQUAL(recvmmsg(pair.b, messages, 3, MSG_WAITFORONE, NULL), 2);
	SAME_STRING(texts[1], "three");
	EQUAL(messages[0].msg_len, 3);
}

static void check_large_transfer(struct pair pair)
{
	enum { COUNT = 1 << 20 };
	static uint64_t words[COUNT];
	pid_t child = SPAWN({
		for (size_t i = 0; i < COUNT; i++)
			words[i] = i * i;
		EQUAL(send(pair.a, words, sizeof words, 0), sizeof words);
	});
	memset(words, 0, sizeof words);
	EQUAL(recv(pair.b, words, sizeof words, MSG_WAITALL), sizeof words);
	for (size_t i = 0; i < COUNT; i++)
		CHECK(words[i] == i * i);
	EQUAL(wait_for(child), 0);
}

TEST(streams_carry_more_than_their_buffers)
{
	check_large_transfer(unix_pair(SOCK_STREAM));
	check_large_transfer(tcp_pair());
}

static void check_peek_offset(struct pair pair)
{
	char two[3] = "";
	OK(set_int(pair.b, SOL_SOCKET, SO_PEEK_OFF, 0));
	say(pair.a, "abcde");
	EQUAL(recv(pair.b, two, 2, MSG_PEEK), 2);
	HEARS(pair.b, MSG_PEEK, "cde");
	HEARS(pair.b, 0, "abcde");
	EQUAL(get_int(pair.b, SOL_SOCKET, SO_PEEK_OFF), 0);
}

TEST(the_peek_offset_moves_on)
{
	check_peek_offset(unix_pair(SOCK_STREAM));
	check_peek_offset(unix_pair(SOCK_DGRAM));
}

static void check_urgent_byte(struct pair pair)
{
	FAILS(recv(pair.b, &(char){ 0 }, 1, MSG_OOB), EINVAL);
	EQUAL(send(pair.a, "ab!", 3, MSG_OOB), 3);
	say(pair.a, "cd");
	CHECK(events_of(pair.b, POLLPRI) & POLLPRI);
	HEARS(pair.b, 0, "ab");
	EQUAL(sockatmark(pair.b), 1);
	HEARS(pair.b, MSG_OOB, "!");
	CHECK(!(events_of(pair.b, 0) & POLLPRI));
	HEARS(pair.b, 0, "cd");
}

TEST(an_urgent_byte_goes_apart_in_tcp)
{
	check_urgent_byte(tcp_pair());
}

TEST(an_urgent_byte_goes_apart_in_unix)
{
	struct pair probe = unix_pair(SOCK_STREAM);
	if (send(probe.a, "!", 1, MSG_OOB) < 0)
		test_skip("needs CONFIG_AF_UNIX_OOB");
	check_urgent_byte(unix_pair(SOCK_STREAM));
}
