/* TCP sockets on which calls come in quick succession. The sandbox then lends them to the stub, which no
 * program may notice. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "platform/stub/sockets.h"
#include "tests/guest/sockets.h"

static void exchange(struct pair pair, int rounds)
{
	for (char byte; rounds; rounds--) {
		EQUAL(write(pair.a, "a", 1), 1);
		EQUAL(read(pair.b, &byte, 1), 1);
		EQUAL(write(pair.b, "b", 1), 1);
		EQUAL(read(pair.a, &byte, 1), 1);
	}
}

static void make_busy(struct pair pair)
{
	exchange(pair, 200);
}

static struct pair busy_pair(void)
{
	struct pair pair = tcp_pair();
	OK(set_int(pair.a, IPPROTO_TCP, TCP_NODELAY, 1));
	OK(set_int(pair.b, IPPROTO_TCP, TCP_NODELAY, 1));
	make_busy(pair);
	return pair;
}

static void deliver(struct pair pair, const char *text)
{
	say(pair.a, text);
	events_of(pair.b, POLLIN);
}

static void expect_read(int fd, const char *want)
{
	char got[64] = "";
	EQUAL(read(fd, got, strlen(want)), strlen(want));
	SAME_STRING(got, want);
}

TEST(a_write_arrives_though_no_call_follows)
{
	_Atomic bool *heard = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int listener = listening(ip_address("127.0.0.1", 0), 1);
	pid_t child = SPAWN(int fd = OK(accept(listener, NULL, NULL));
			    for (char byte = 0; byte != '!';) EQUAL(read(fd, &byte, 1), 1); *heard = true);
	int fd = connected(SOCK_STREAM, name_of(listener));
	say(fd, ".");
	make_busy(busy_pair());
	say(fd, ".");
	say(fd, "!");
	while (!*heard)
		continue;
	EQUAL(wait_for(child), 0);
}

TEST(a_write_arrives_though_the_writer_dies)
{
	int listener = listening(ip_address("127.0.0.1", 0), 1);
	pid_t child = SPAWN(int fd = connected(SOCK_STREAM, name_of(listener)); busy_pair(); say(fd, "last ");
			    say(fd, "words"); __builtin_trap());
	int fd = OK(accept(listener, NULL, NULL));
	EQUAL(wait_for(child), 128 + SIGILL);
	HEARS(fd, MSG_WAITALL, "last words");
}

TEST(others_go_on_where_a_read_has_ended)
{
	struct pair pair = busy_pair();
	deliver(pair, "one two three four");
	expect_read(pair.b, "one ");
	EQUAL(ioctl_int(pair.b, FIONREAD), strlen("two three four"));
	expect_read(pair.b, "two ");
	EQUAL(wait_for(SPAWN(expect_read(pair.b, "three "))), 0);
	HEARS(pair.b, MSG_PEEK, "four");
	expect_read(pair.b, "fo");
	expect_read(OK(dup(pair.b)), "u");
	HEARS(pair.b, 0, "r");
}

TEST(a_descriptor_can_come_to_mean_another_file)
{
	struct pair pair = busy_pair(), other = unix_pair(SOCK_STREAM);
	say(other.a, "other");
	deliver(pair, "unread");
	OK(dup2(other.b, pair.b));
	HEARS(pair.b, 0, "other");
	say(pair.b, "back");
	HEARS(other.a, 0, "back");
}

TEST(a_bad_buffer_moves_nothing)
{
	struct pair pair = busy_pair();
	deliver(pair, "kept");
	FAILS(read(pair.b, bad_address, 4), EFAULT);
	FAILS(write(pair.a, bad_address, 4), EFAULT);
	FAILS(writev(pair.a, bad_address, 1), EFAULT);
	FAILS(sendmsg(pair.a, bad_address, 0), EFAULT);
	HEARS(pair.b, 0, "kept");
	FAILS(recv(pair.b, &(char){ 0 }, 1, MSG_DONTWAIT), EAGAIN);
}

TEST(the_end_of_the_peer_shows_at_once)
{
	struct pair pair = busy_pair();
	OK(fcntl(pair.b, F_SETFL, O_NONBLOCK));
	FAILS(read(pair.b, &(char){ 0 }, 1), EAGAIN);
	say(pair.a, "bye");
	OK(close(pair.a));
	HEARS(pair.b, 0, "bye");
	HEARS(pair.b, 0, "");
	say(pair.b, "anybody?");
	FAILS(send(pair.b, "x", 1, MSG_NOSIGNAL), EPIPE);
}

TEST(a_read_stops_at_the_urgent_mark)
{
	struct pair pair = busy_pair();
	say(pair.a, "before");
	EQUAL(send(pair.a, "!", 1, MSG_OOB), 1);
	deliver(pair, "after");
	HEARS(pair.b, 0, "before");
	HEARS(pair.b, 0, "after");
}

TEST(a_full_buffer_refuses_a_write_and_loses_nothing)
{
	static char block[65536];
	struct pair pair = busy_pair();
	OK(set_int(pair.a, SOL_SOCKET, SO_SNDBUF, 8192));
	for (size_t left = fill(pair.a); left;)
		left -= OK(read(pair.b, block, sizeof block));
	FAILS(recv(pair.b, block, 1, MSG_DONTWAIT), EAGAIN);
}

static int change_watch(int epoll, int op, int fd, uint32_t events, uint64_t data)
{
	return epoll_ctl(epoll, op, fd, &(struct epoll_event){ events, { .u64 = data } });
}

TEST(epoll_follows_random_changes)
{
	struct pair pair = busy_pair();
	int epolls[] = { OK(epoll_create1(0)), OK(epoll_create1(0)) };
	struct epoll_event watched[2] = { 0 }, got;
	for (uint64_t step = 1; step < 20000; step++) {
		int which = random() % 8 == 0, op = 1 + (int)(random() % 3);
		uint32_t events = random() % 2 ? EPOLLIN : EPOLLOUT;
		int result = change_watch(epolls[which], op, pair.a, events, step);
		if ((op == EPOLL_CTL_ADD) == !!watched[which].events) {
			FAILS(result, op == EPOLL_CTL_ADD ? EEXIST : ENOENT);
			continue;
		}
		OK(result);
		watched[which] = (struct epoll_event){ op == EPOLL_CTL_DEL ? 0 : events, { .u64 = step } };
		if (random() % 4)
			continue;
		bool ready = watched[which].events == EPOLLOUT;
		EQUAL(epoll_wait(epolls[which], &got, 1, 0), ready);
		CHECK(!ready || got.data.u64 == step);
	}
}

TEST(a_new_epoll_at_the_same_descriptor_watches_nothing)
{
	struct pair pair = busy_pair();
	int epoll = OK(epoll_create1(0));
	OK(change_watch(epoll, EPOLL_CTL_ADD, pair.a, EPOLLIN, 0));
	OK(close(epoll));
	EQUAL(epoll_create1(0), epoll);
	OK(change_watch(epoll, EPOLL_CTL_ADD, pair.b, EPOLLIN, 0));
	FAILS(change_watch(epoll, EPOLL_CTL_MOD, pair.a, EPOLLIN, 0), ENOENT);
	FAILS(change_watch(epoll, EPOLL_CTL_MOD, pair.b, EPOLLIN | EPOLLEXCLUSIVE, 0), EINVAL);
}

struct stream {
	struct pair pair;
	uint64_t written, read;
};

static void write_some(struct stream *stream)
{
	static uint8_t bytes[20000];
	size_t size = 1 + random() % (random() % 8 ? 300 : sizeof bytes), split = random() % size;
	for (size_t i = 0; i < size; i++)
		bytes[i] = (stream->written + i) % 251;
	struct iovec pieces[] = { { bytes, split }, { bytes + split, size - split } };
	int fd = stream->pair.a, how = (int)(random() % 3);
	if (how == 0)
		stream->written += OK(write(fd, bytes, size));
	else if (how == 1)
		stream->written += OK(writev(fd, pieces, 2));
	else
		stream->written += OK(sendmsg(fd, &(struct msghdr){ .msg_iov = pieces, .msg_iovlen = 2 }, 0));
}

static void read_some(struct stream *stream)
{
	static uint8_t bytes[30000];
	ssize_t size = OK(read(stream->pair.b, bytes, 1 + random() % (random() % 2 ? 100 : sizeof bytes)));
	CHECK(size > 0);
	for (ssize_t i = 0; i < size; i++)
		EQUAL(bytes[i], stream->read++ % 251);
}

/* Some of the descriptors are a multiple of LENT_SOCKETS apart. */
TEST(many_streams_keep_their_bytes_in_order)
{
	static struct stream streams[300];
	struct epoll_event events[100];
	int epoll = OK(epoll_create1(0));
	for (struct stream *stream = streams; stream < streams + ARRAY_SIZE(streams); stream++) {
		stream->pair = tcp_pair();
		OK(set_int(stream->pair.a, IPPROTO_TCP, TCP_NODELAY, 1));
		OK(change_watch(epoll, EPOLL_CTL_ADD, stream->pair.b, EPOLLIN, stream - streams));
	}
	for (int round = 0, count = 0; round < 200 || count; round++) {
		for (int writes = round < 200 ? 40 : 0; writes; writes--) {
			struct stream *stream = &streams[random() % ARRAY_SIZE(streams)];
			if (stream->written - stream->read < 20000)
				write_some(stream);
		}
		count = OK(epoll_wait(epoll, events, ARRAY_SIZE(events), round < 200 ? 0 : 100));
		for (int i = 0; i < count; i++)
			read_some(&streams[events[i].data.u64]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		EQUAL(streams[i].read, streams[i].written);
}

TEST(a_read_takes_all_that_has_arrived_in_pieces_of_any_size)
{
	static uint8_t sent[60000], got[sizeof sent + 1];
	const size_t sizes[] = { 1, 20000, 700, 9000, 3, 30296 };
	struct pair pair = busy_pair();
	for (size_t i = 0; i < sizeof sent; i++)
		sent[i] = i % 251;
	for (size_t i = 0, done = 0; i < ARRAY_SIZE(sizes); done += sizes[i++])
		EQUAL(write(pair.a, sent + done, sizes[i]), sizes[i]);
	while (ioctl_int(pair.b, FIONREAD) < (int)sizeof sent)
		usleep(1000);
	EQUAL(read(pair.b, got, 10000), 10000);
	EQUAL(read(pair.b, got + 10000, sizeof got - 10000), sizeof sent - 10000);
	EQUAL(memcmp(got, sent, sizeof sent), 0);
}

enum { NUMBERS = 40000, THREADS = 2 };
static struct pair shared;
static _Atomic uint32_t next_number;
static _Atomic uint8_t times_heard[NUMBERS];

/* There is never less to read than the threads are waiting for. */
static void *write_and_read(void *unused)
{
	for (uint32_t number; (number = next_number++) < NUMBERS;) {
		EQUAL(write(shared.a, &number, sizeof number), sizeof number);
		EQUAL(read(shared.b, &number, sizeof number), sizeof number);
		times_heard[number % NUMBERS]++;
	}
	return NULL;
}

TEST(threads_that_share_a_socket_move_each_byte_once)
{
	pthread_t threads[THREADS];
	shared = busy_pair();
	for (size_t i = 0; i < THREADS; i++)
		EQUAL(pthread_create(&threads[i], NULL, write_and_read, NULL), 0);
	for (size_t i = 0; i < THREADS; i++)
		EQUAL(pthread_join(threads[i], NULL), 0);
	for (size_t i = 0; i < NUMBERS; i++)
		EQUAL(times_heard[i], 1);
}

TEST(a_vfork_child_can_be_busy_too)
{
	struct pair pair = busy_pair();
	deliver(pair, "one two");
	expect_read(pair.b, "one ");
	pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
	if (!child) {
		say(busy_pair().a, "unheard"); // NOLINT(clang-analyzer-unix.Vfork)
		_exit(0);
	}
	EQUAL(wait_for(child), 0);
	HEARS(pair.b, 0, "two");
	make_busy(pair);
}

TEST(a_filter_sees_each_send)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct pair pair = busy_pair();
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ ARRAY_SIZE(code), code }));
	FAILS(send(pair.a, "x", 1, 0), EACCES);
	make_busy(pair);
	FAILS(send(pair.a, "x", 1, 0), EACCES);
}

/* The GS base is the thread's slot, if it has a fast path. */
static struct stub_cache *find_cache(void)
{
	char *slot;
	__asm__ volatile("rdgsbase %0" : "=r"(slot));
	if (!slot)
		test_skip("needs the fast path");
	return (struct stub_cache *)(slot + SLOT_CACHE);
}

SANDBOX_TEST(the_stub_answers_only_while_sockets_are_busy)
{
	struct pair pair = busy_pair();
	struct stub_cache *cache = find_cache();
	for (bool logged = false; !logged;) {
		make_busy(pair);
		say(pair.a, "logged");
		logged = cache->has_sockets && stub_sockets_of(cache)->state % SOCKET_LOG_EPOCH;
		HEARS(pair.b, 0, "logged");
	}
	while (cache->has_sockets)
		usleep(1000);
}

SANDBOX_TEST(a_forged_log_reaches_only_the_sockets_that_were_lent)
{
	struct pair bystander = tcp_pair();
	deliver(bystander, "untouched");
	struct stub_sockets *sockets = stub_sockets_of(find_cache());
	int epoll = OK(epoll_create1(0));
	for (int round = 0; round < 200; round++) {
		struct pair pair = tcp_pair();
		exchange(pair, 20);
		OK(change_watch(epoll, EPOLL_CTL_ADD, pair.a, EPOLLIN, 0));
		deliver(pair, "some bytes");
		for (size_t i = 0; i < SOCKET_LOG_ENTRIES; i++)
			sockets->log[i] =
				(struct socket_log_entry){ random() % 8, random() % 12, random() % 5,
							   random() % 12, random() >> random() % 32 };
		sockets->state = random();
		OK(close(pair.a));
		OK(close(pair.b));
	}
	EQUAL(ioctl_int(bystander.a, FIONREAD), 0);
	HEARS(bystander.b, 0, "untouched");
}
