/* io_uring, through liburing. */
#include <liburing.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

static struct io_uring ring;
static uint32_t last_flags;

static void start(unsigned entries)
{
	int err = io_uring_queue_init(entries, &ring, 0);
	if (err == -ENOSYS || err == -EPERM)
		test_skip("the host refuses io_uring");
	EQUAL(err, 0);
}

#define QUEUE(id, sqe_flags, operation, ...)                        \
	({                                                          \
		struct io_uring_sqe *sqe = io_uring_get_sqe(&ring); \
		io_uring_prep_##operation(sqe, ##__VA_ARGS__);      \
		sqe->user_data = id;                                \
		sqe->flags = sqe_flags;                             \
		sqe;                                                \
	})

/* Submits what is queued, and gives the result of the next completion of a request. Others are kept. */
static int result_of(uint64_t id)
{
	static struct io_uring_cqe seen[64];
	static size_t count;
	CHECK(io_uring_submit(&ring) >= 0);
	for (size_t i = 0;; i++) {
		if (i == count) {
			struct io_uring_cqe *cqe;
			EQUAL(io_uring_wait_cqe(&ring, &cqe), 0);
			seen[count++] = *cqe;
			io_uring_cqe_seen(&ring, cqe);
		}
		if (seen[i].user_data == id) {
			seen[i].user_data = 0;
			last_flags = seen[i].flags;
			return seen[i].res;
		}
	}
}

TEST(a_chain_opens_writes_reads_and_closes_a_registered_file)
{
	char text[8] = "";
	start(8);
	EQUAL(io_uring_register_files(&ring, (int[]){ -1 }, 1), 0);
	QUEUE(1, IOSQE_IO_LINK, openat_direct, AT_FDCWD, "file", O_RDWR | O_CREAT, 0600, 0);
	QUEUE(2, IOSQE_IO_LINK | IOSQE_FIXED_FILE, write, 0, "hello", 5, 0);
	QUEUE(3, IOSQE_IO_LINK | IOSQE_FIXED_FILE, read, 0, text, 4, 1);
	QUEUE(4, 0, close_direct, 0);
	EQUAL(result_of(1), 0);
	EQUAL(result_of(2), 5);
	EQUAL(result_of(3), 4);
	EQUAL(result_of(4), 0);
	SAME_STRING(text, "ello");
	QUEUE(5, IOSQE_FIXED_FILE, fsync, 0, 0);
	EQUAL(result_of(5), -EBADF);
}

TEST(a_short_read_breaks_a_chain)
{
	char text[8];
	start(8);
	QUEUE(1, IOSQE_IO_LINK, read, file_with("file", "ab"), text, sizeof text, 0);
	QUEUE(2, 0, unlinkat, AT_FDCWD, "file", 0);
	EQUAL(result_of(1), 2);
	EQUAL(result_of(2), -ECANCELED);
	OK(access("file", F_OK));
}

TEST(a_request_completes_while_its_task_computes)
{
	char text[8] = "", name[] = "folder";
	struct iovec vector = { text, 4 };
	struct ends ends = pipe_with(0);
	start(8);
	QUEUE(1, IOSQE_IO_LINK, readv, ends.in, &vector, 1, 0);
	QUEUE(2, 0, mkdirat, AT_FDCWD, name, 0700);
	EQUAL(io_uring_submit(&ring), 2);
	*(volatile size_t *)&vector.iov_len = 0;
	*(volatile char *)name = 'x';
	pid_t child = SPAWN(put(ends.out, "late"));
	while (io_uring_cq_ready(&ring) < 2)
		continue;
	SAME_STRING(text, "late");
	OK(access("folder", F_OK));
	EQUAL(wait_for(child), 0);
}

TEST(a_blocked_call_lets_requests_complete)
{
	struct ends ends = pipe_with(0);
	int event = OK(eventfd(0, 0));
	start(8);
	EQUAL(io_uring_register_eventfd(&ring, event), 0);
	QUEUE(1, 0, poll_add, ends.in, POLLIN);
	EQUAL(io_uring_submit(&ring), 1);
	ONCE_ASLEEP(put(ends.out, "x"));
	EQUAL(read(event, &(uint64_t){ 0 }, sizeof(uint64_t)), sizeof(uint64_t));
	EQUAL(result_of(1), POLLIN);
}

TEST(timeouts_fire_limit_and_are_cancelled)
{
	struct __kernel_timespec soon = { 0, 1000000 }, never = { 1000 };
	struct ends ends = pipe_with(0);
	char byte;
	start(8);
	QUEUE(1, 0, timeout, &never, 0, 0);
	QUEUE(2, IOSQE_IO_LINK, read, ends.in, &byte, 1, 0);
	QUEUE(3, 0, link_timeout, &soon, 0);
	EQUAL(result_of(2), -ECANCELED);
	EQUAL(result_of(3), -ETIME);
	QUEUE(4, 0, cancel64, 1, 0);
	QUEUE(5, 0, cancel64, 99, 0);
	EQUAL(result_of(4), 0);
	EQUAL(result_of(5), -ENOENT);
	EQUAL(result_of(1), -ECANCELED);
	QUEUE(6, 0, timeout, &soon, 0, 0);
	QUEUE(7, IOSQE_IO_DRAIN, nop);
	EQUAL(io_uring_submit_and_wait(&ring, 2), 2);
	struct io_uring_cqe *first;
	EQUAL(io_uring_wait_cqe(&ring, &first), 0);
	EQUAL(first->user_data, 6);
}

TEST(a_server_accepts_and_receives_many_times)
{
	static char buffers[2][4];
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), client = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(bind(listener, &address, sizeof address));
	OK(getsockname(listener, &address, &(socklen_t){ sizeof address }));
	OK(listen(listener, 4));
	start(8);
	QUEUE(1, 0, multishot_accept, listener, NULL, NULL, 0);
	QUEUE(2, 0, connect, client, (struct sockaddr *)&address, sizeof address);
	QUEUE(3, 0, provide_buffers, buffers, sizeof *buffers, 2, 7, 0);
	EQUAL(result_of(2), 0);
	int server = result_of(1);
	CHECK(server > 0 && last_flags & IORING_CQE_F_MORE);
	QUEUE(4, IOSQE_BUFFER_SELECT, recv_multishot, server, NULL, 0, 0)->buf_group = 7;
	QUEUE(5, 0, send, client, "one two three", 13, 0);
	EQUAL(result_of(4), 4);
	EQUAL(result_of(4), 4);
	EQUAL(last_flags >> IORING_CQE_BUFFER_SHIFT, 1);
	EQUAL(memcmp(buffers, "one two ", sizeof buffers), 0);
	EQUAL(result_of(4), -ENOBUFS);
}

TEST(no_completion_is_lost_to_a_full_queue)
{
	start(2);
	for (int id = 1; id <= 20; id++) {
		QUEUE(id, 0, nop);
		EQUAL(io_uring_submit(&ring), 1);
	}
	for (int id = 1; id <= 20; id++)
		EQUAL(result_of(id), 0);
}

TEST(bad_entries_and_indices_are_refused)
{
	start(4);
	QUEUE(1, 0, nop)->opcode = 200;
	EQUAL(result_of(1), -EINVAL);
	QUEUE(2, 0, read, file_with("file", "text"), bad_address, 4, 0);
	EQUAL(result_of(2), -EFAULT);
	EQUAL(io_uring_register_files(&ring, &ring.ring_fd, 1), -EBADF);
	for (int i = 0; i < 4; i++)
		ring.sq.array[i] = 1000;
	(*ring.sq.ktail)++;
	EQUAL(syscall(SYS_io_uring_enter, ring.ring_fd, 1, 0, 0, NULL, 0), 0);
	EQUAL(*ring.sq.kdropped, 1);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, ring.ring_fd, 0x30000000), EINVAL);
}

SANDBOX_TEST(an_exit_gives_up_the_files_of_waiting_requests)
{
	struct ends ends = pipe_with(0);
	char byte;
	start(4);
	EQUAL(wait_for(SPAWN(QUEUE(1, 0, read, ends.in, &byte, 1, 0); io_uring_submit(&ring))), 0);
	close(ends.in);
	OK(poll(&(struct pollfd){ ends.out }, 1, -1));
}

static uint32_t any_of(uint32_t count)
{
	return (uint32_t)random() % count;
}

/* The files are the test's own, and the operations name no path or address. */
static void queue_any_entry(const int fds[], size_t fd_count)
{
	static const uint8_t opcodes[] = {
		IORING_OP_NOP,
		IORING_OP_READ,
		IORING_OP_READV,
		IORING_OP_WRITE,
		IORING_OP_READ_FIXED,
		IORING_OP_RECV,
		IORING_OP_RECVMSG,
		IORING_OP_SEND,
		IORING_OP_POLL_ADD,
		IORING_OP_POLL_REMOVE,
		IORING_OP_TIMEOUT,
		IORING_OP_TIMEOUT_REMOVE,
		IORING_OP_LINK_TIMEOUT,
		IORING_OP_LINK_TIMEOUT,
		IORING_OP_ASYNC_CANCEL,
		IORING_OP_FILES_UPDATE,
		IORING_OP_PROVIDE_BUFFERS,
		IORING_OP_REMOVE_BUFFERS,
		IORING_OP_MSG_RING,
	};
	static uint64_t memory[64];
	memory[1] = any_of(200000); /* as a timespec, a short time */
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	if (!sqe)
		return;
	*sqe = (struct io_uring_sqe){
		.opcode = opcodes[any_of(sizeof opcodes)],
		.flags = any_of(128) & (uint32_t)random() & (any_of(8) ? ~IOSQE_IO_DRAIN : ~0U),
		.ioprio = any_of(8) ? 0 : any_of(4),
		.fd = fds[any_of(fd_count)],
		.off = any_of(2) ? 0 : any_of(4),
		.addr = any_of(3) ? (uintptr_t)memory : any_of(4),
		.len = any_of(2) ? 1 : any_of(8),
		.rw_flags = any_of(2) ? 0 : 1 << any_of(7),
		.user_data = any_of(4),
	};
}

static void submit_at_random(unsigned seed)
{
	int pair[2];
	struct ends ends = pipe_with(0);
	srandom(seed);
	signal(SIGPIPE, SIG_IGN);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	const int fds[] = { ends.in, ends.out, pair[0], pair[1], file_with("file", "text"), -1 };
	for (int round = 0; round < 10; round++) {
		start(16);
		io_uring_register_files(&ring, fds, 5);
		const int targets[] = { fds[0], fds[1], fds[2], fds[3], fds[4], ring.ring_fd, 1000 };
		for (int batch = 0; batch < 10; batch++) {
			for (uint32_t count = any_of(16); count--;)
				queue_any_entry(targets, sizeof targets / sizeof *targets);
			io_uring_submit(&ring);
			io_uring_cq_advance(&ring, any_of(io_uring_cq_ready(&ring) + 1));
		}
		if (round % 2)
			io_uring_queue_exit(&ring);
	}
}

SANDBOX_TEST(random_requests_leave_the_kernel_sound)
{
	for (unsigned seed = 1; seed <= 20; seed++)
		EQUAL(wait_for(SPAWN(submit_at_random(seed))), 0);
}

TEST(a_linked_timeout_can_be_brought_forward)
{
	struct __kernel_timespec soon = { 0, 1000000 }, never = { 1000 };
	struct ends ends = pipe_with(0);
	start(4);
	QUEUE(1, IOSQE_IO_LINK, poll_add, ends.in, POLLIN);
	QUEUE(2, 0, link_timeout, &never, 0);
	QUEUE(3, 0, timeout_update, &soon, 2, IORING_LINK_TIMEOUT_UPDATE);
	EQUAL(result_of(3), 0);
	EQUAL(result_of(1), -ECANCELED);
	EQUAL(result_of(2), -ETIME);
}

TEST(a_multishot_accept_cannot_name_one_slot)
{
	start(2);
	EQUAL(io_uring_register_files(&ring, (int[]){ -1 }, 1), 0);
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(listen(listener, 1));
	QUEUE(1, 0, multishot_accept, listener, NULL, NULL, 0)->file_index = 1;
	EQUAL(result_of(1), -EINVAL);
}

static int reuse_address_command(int fd, uint32_t command, int *value)
{
	struct io_uring_sqe *entry = QUEUE(1, 0, nop);
	*entry = (struct io_uring_sqe){ IORING_OP_URING_CMD, .fd = fd, .cmd_op = command, .user_data = 1 };
	entry->addr = (uint64_t)SO_REUSEADDR << 32 | SOL_SOCKET;
	entry->addr3 = (uintptr_t)value;
	entry->file_index = sizeof *value;
	return result_of(1);
}

TEST(a_command_sets_and_gets_an_option_of_a_socket)
{
	enum { GET = 2, SET = 3 };
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0)), value = 0;
	start(2);
	int result = reuse_address_command(fd, SET, &(int){ 1 });
	if (result == -EOPNOTSUPP)
		test_skip("needs Linux 6.7");
	EQUAL(result, 0);
	EQUAL(reuse_address_command(fd, GET, &value), sizeof value);
	EQUAL(value, 1);
}

/* Each completion makes the ring readable again, which once woke all that were left. */
TEST(many_polls_of_one_file_complete)
{
	enum { BATCH = 2048, BATCHES = 32 };
	start(BATCH);
	for (int batch = 0; batch < BATCHES; batch++) {
		for (int i = 0; i < BATCH; i++)
			QUEUE(1, 0, poll_add, ring.ring_fd, POLLIN);
		EQUAL(io_uring_submit(&ring), BATCH);
	}
	QUEUE(2, 0, nop);
	EQUAL(io_uring_submit(&ring), 1);
	EQUAL(result_of(2), 0);
	CHECK(result_of(1) & POLLIN);
}
