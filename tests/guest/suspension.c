/* Calls that wait while they hold part of their result. tests/integration/test_snapshots.py saves and
 * restores the sandbox meanwhile, and each must still give the whole. */
#include <liburing.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <termios.h>

#include "tests/guest/harness.h"

enum { PAUSE_US = 150000, LARGE = 8 << 20 };

static char large[LARGE];

static pid_t write_later(int fd, const char *text)
{
	return SPAWN(usleep(PAUSE_US); EQUAL(write(fd, text, strlen(text)), strlen(text)));
}

static void expect_pattern(int fd, size_t size)
{
	char piece[4096];
	for (size_t done = 0; done < size;)
		for (ssize_t got = OK(read(fd, piece, sizeof piece)), i = 0; i < got; i++)
			EQUAL(piece[i], large[done++]);
}

static pid_t read_later(int fd, size_t size)
{
	for (size_t i = 0; i < LARGE; i++)
		large[i] = (char)(i % 251);
	return SPAWN(usleep(PAUSE_US); expect_pattern(fd, size));
}

static void connect_over_tcp(int pair[2])
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(bind(listener, (struct sockaddr *)&address, sizeof address));
	OK(listen(listener, 1));
	OK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address }));
	pair[1] = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(connect(pair[1], (struct sockaddr *)&address, sizeof address));
	pair[0] = OK(accept(listener, NULL, NULL));
}

struct late_drain {
	int fd;
	_Atomic bool has_begun;
	size_t size;
};

static void *drain_later(void *argument)
{
	struct late_drain *drain = argument;
	usleep(PAUSE_US);
	drain->has_begun = true;
	for (ssize_t got; (got = OK(read(drain->fd, large, LARGE)));)
		drain->size += got;
	return NULL;
}

TEST(a_close_lingers_until_its_peer_has_taken_everything)
{
	int pair[2];
	connect_over_tcp(pair);
	size_t sent = 0;
	for (ssize_t more; (more = send(pair[1], large, LARGE, MSG_DONTWAIT)) > 0;)
		sent += more;
	OK(setsockopt(pair[1], SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 15 }, sizeof(struct linger)));
	pthread_t reader;
	struct late_drain drain = { pair[0] };
	EQUAL(pthread_create(&reader, NULL, drain_later, &drain), 0);
	OK(close(pair[1]));
	CHECK(drain.has_begun);
	EQUAL(pthread_join(reader, NULL), 0);
	EQUAL(drain.size, sent);
}

TEST(a_requeued_waiter_stays_with_its_second_futex)
{
	int *words = (void *)OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	pid_t waiter = SPAWN(OK(syscall(SYS_futex, words, FUTEX_WAIT, 0, NULL)));
	while (!OK(syscall(SYS_futex, words, FUTEX_CMP_REQUEUE, 0, 1, words + 1, 0)))
		usleep(1000);
	usleep(PAUSE_US);
	EQUAL(syscall(SYS_futex, words, FUTEX_WAKE, 1), 0);
	EQUAL(syscall(SYS_futex, words + 1, FUTEX_WAKE, 1), 1);
	EQUAL(wait_for(waiter), 0);
}

TEST(sendfile_to_a_full_socket_sends_everything)
{
	enum { SIZE = 1 << 20 };
	int pair[2], file = OK(memfd_create("source", 0));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	pid_t reader = read_later(pair[0], SIZE);
	EQUAL(write(file, large, SIZE + 1), SIZE + 1);
	off_t offset = 0;
	EQUAL(sendfile(pair[1], file, &offset, SIZE), SIZE);
	EQUAL(offset, SIZE);
	EQUAL(wait_for(reader), 0);
}

TEST(long_transfers_that_never_wait_are_whole)
{
	int zero = OK(open("/dev/zero", O_RDONLY)), null = OK(open("/dev/null", O_WRONLY));
	int from = OK(memfd_create("from", 0)), to = OK(memfd_create("to", 0));
	OK(ftruncate(from, LARGE + 1));
	for (int round = 0; round < 4; round++) {
		EQUAL(getrandom(large, LARGE, 0), LARGE);
		EQUAL(read(zero, large, LARGE), LARGE);
		EQUAL(sendfile(null, from, &(off_t){ 0 }, LARGE), LARGE);
		off_t in = 0, out = 0;
		EQUAL(copy_file_range(from, &in, to, &out, LARGE, 0), LARGE);
		CHECK(in == LARGE && out == LARGE);
	}
}

TEST(sendmmsg_sends_every_message)
{
	enum { SIZE = 300000 };
	int pair[2];
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	struct iovec parts[] = { { large, 1 }, { large + 1, SIZE }, { large + 1 + SIZE, SIZE } };
	struct mmsghdr messages[3];
	for (int i = 0; i < 3; i++)
		messages[i] = (struct mmsghdr){ { .msg_iov = &parts[i], .msg_iovlen = 1 } };
	pid_t reader = read_later(pair[0], 1 + 2 * SIZE);
	EQUAL(sendmmsg(pair[1], messages, 3, 0), 3);
	for (int i = 0; i < 3; i++)
		EQUAL(messages[i].msg_len, parts[i].iov_len);
	EQUAL(wait_for(reader), 0);
}

TEST(recvmmsg_waits_for_every_message)
{
	int pair[2];
	char first[8] = "", second[8] = "";
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	struct mmsghdr messages[] = { { { .msg_iov = &(struct iovec){ first, 7 }, .msg_iovlen = 1 } },
				      { { .msg_iov = &(struct iovec){ second, 7 }, .msg_iovlen = 1 } } };
	OK(write(pair[1], "one", 3));
	write_later(pair[1], "two");
	EQUAL(recvmmsg(pair[0], messages, 2, 0, NULL), 2);
	SAME_STRING(first, "one");
	SAME_STRING(second, "two");
}

static void expect_both_halves(int from, int to)
{
	char text[16] = "";
	OK(write(to, "ab", 2));
	write_later(to, "cd");
	EQUAL(read(from, text, sizeof text - 1), 4);
	SAME_STRING(text, "abcd");
}

TEST(a_read_waits_for_the_low_water_mark)
{
	int pair[2];
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	OK(setsockopt(pair[0], SOL_SOCKET, SO_RCVLOWAT, &(int){ 4 }, sizeof(int)));
	expect_both_halves(pair[0], pair[1]);
}

TEST(a_peek_waits_for_all)
{
	int pair[2];
	char text[5] = "";
	connect_over_tcp(pair);
	OK(write(pair[1], "ab", 2));
	write_later(pair[1], "cd");
	EQUAL(recv(pair[0], text, 4, MSG_PEEK | MSG_WAITALL), 4);
	SAME_STRING(text, "abcd");
}

TEST(a_terminal_waits_for_its_minimum)
{
	int master, slave;
	struct termios raw = { 0 };
	cfmakeraw(&raw);
	raw.c_cc[VMIN] = 4;
	raw.c_cc[VTIME] = 200;
	OK(openpty(&master, &slave, NULL, &raw, NULL));
	expect_both_halves(slave, master);
}

TEST(io_getevents_waits_for_its_minimum)
{
	aio_context_t context = 0;
	int ends[2];
	OK(pipe(ends));
	OK(syscall(SYS_io_setup, 2, &context));
	struct iocb room = { 1, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ends[1], .aio_buf = POLLOUT };
	struct iocb data = { 2, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ends[0], .aio_buf = POLLIN };
	EQUAL(syscall(SYS_io_submit, context, 2, (struct iocb *[]){ &room, &data }), 2);
	write_later(ends[1], "a");
	struct io_event events[2];
	EQUAL(syscall(SYS_io_getevents, context, 2, 2, events, NULL), 2);
	CHECK(events[0].data == 1 && events[1].data == 2);
}

TEST(io_uring_enter_waits_after_it_has_submitted)
{
	struct io_uring ring;
	struct io_uring_cqe *completion;
	struct timespec before, after;
	if (io_uring_queue_init(4, &ring, 0))
		test_skip("needs io_uring");
	io_uring_prep_nop(io_uring_get_sqe(&ring));
	OK(clock_gettime(CLOCK_MONOTONIC, &before));
	io_uring_submit_and_wait_timeout(&ring, &completion, 2,
					 &(struct __kernel_timespec){ 0, PAUSE_US * 1000L }, NULL);
	OK(clock_gettime(CLOCK_MONOTONIC, &after));
	CHECK((after.tv_sec - before.tv_sec) * 1000000 + (after.tv_nsec - before.tv_nsec) / 1000 >= PAUSE_US);
	EQUAL(io_uring_cq_ready(&ring), 1);
}

TEST(io_uring_requests_that_are_under_way_complete)
{
	enum { PROVIDE, READ, REPLY, SILENCE, LIMIT, COUNTER, TIMER, LAST, COUNT, GROUP = 7 };
	struct io_uring ring;
	int input[2], output[2], results[COUNT];
	char buffer[8] = "", echoed[8] = "";
	struct __kernel_timespec pause = { 0, PAUSE_US * 1000L }, hour = { 3600 };
	struct iovec reply = { buffer, 4 };
	if (io_uring_queue_init(COUNT, &ring, 0))
		test_skip("needs io_uring");
	OK(pipe(input));
	OK(pipe(output));
	struct io_uring_sqe *e[COUNT];
	for (int id = 0; id < COUNT; id++)
		e[id] = io_uring_get_sqe(&ring);
	io_uring_prep_provide_buffers(e[PROVIDE], buffer, sizeof buffer, 1, GROUP, 0);
	io_uring_prep_read(e[READ], input[0], NULL, 4, -1);
	e[READ]->flags = IOSQE_BUFFER_SELECT | IOSQE_IO_LINK;
	e[READ]->buf_group = GROUP;
	io_uring_prep_writev(e[REPLY], output[1], &reply, 1, -1);
	io_uring_prep_poll_add(e[SILENCE], input[1], POLLIN);
	e[SILENCE]->flags = IOSQE_IO_LINK;
	io_uring_prep_link_timeout(e[LIMIT], &pause, 0);
	io_uring_prep_timeout(e[COUNTER], &hour, 3, 0);
	io_uring_prep_timeout(e[TIMER], &pause, 0, 0);
	io_uring_prep_nop(e[LAST]);
	e[LAST]->flags = IOSQE_IO_DRAIN;
	for (int id = 0; id < COUNT; id++)
		e[id]->user_data = id;
	EQUAL(io_uring_submit(&ring), COUNT);
	reply = (struct iovec){ 0 };
	write_later(input[1], "ping");
	for (int done = 1; done <= COUNT; done++) {
		struct io_uring_cqe *completion;
		EQUAL(io_uring_wait_cqe(&ring, &completion), 0);
		EQUAL(completion->user_data == LAST, done == COUNT);
		results[completion->user_data] = completion->res;
		io_uring_cqe_seen(&ring, completion);
	}
	const int wanted[COUNT] = {
		[READ] = 4, [REPLY] = 4, [SILENCE] = -ECANCELED, [LIMIT] = -ETIME, [TIMER] = -ETIME
	};
	for (int id = 0; id < COUNT; id++)
		EQUAL(results[id], wanted[id]);
	EQUAL(read(output[0], echoed, sizeof echoed), 4);
	SAME_STRING(echoed, "ping");
}

/* An answer is refused if a freeze has withdrawn the call, which then comes again. */
TEST(a_call_waits_for_its_supervisor)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	int listener = OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
				  &(struct sock_fprog){ sizeof code / sizeof *code, code }));
	pid_t child = SPAWN(EQUAL(getsid(0), 1234));
	usleep(PAUSE_US);
	struct seccomp_notif call;
	do {
		call = (struct seccomp_notif){ 0 };
		OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call));
	} while (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){ call.id, 1234 }));
	EQUAL(wait_for(child), 0);
}
