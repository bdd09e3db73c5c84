/* Pipes and FIFOs. */
#include <sys/stat.h>

#include "tests/guest/files.h"

static char buffer[4 * PIPE_CAPACITY];

TEST(data_outlasts_the_writer)
{
	int fds[2];
	OK(syscall(SYS_pipe, fds));
	put(fds[1], "one ");
	put(fds[1], "two");
	OK(close(fds[1]));
	EQUAL(pending(fds[0]), 7);
	EQUAL(events_of(fds[0]), POLLIN | POLLHUP);
	SAME_STRING(got(fds[0]), "one two");
	SAME_STRING(got(fds[0]), "");
}

TEST(a_failed_pipe_takes_no_descriptors)
{
	int next = OK(dup(2));
	OK(close(next));
	FAILS(pipe(bad_address), EFAULT);
	FAILS(pipe2(bad_address, O_APPEND), EINVAL);
	EQUAL(pipe_with(0).in, next);
}

TEST(writing_with_no_reader_raises_sigpipe)
{
	struct ends p = pipe_with(0);
	OK(close(p.in));
	EQUAL(events_of(p.out), POLLOUT | POLLERR);
	EQUAL(wait_for(SPAWN(signal(SIGPIPE, SIG_DFL); put(p.out, "x"))), 128 + SIGPIPE);
	signal(SIGPIPE, SIG_IGN);
	FAILS(write(p.out, "x", 1), EPIPE);
	EQUAL(write(p.out, "", 0), 0);
}

TEST(room_comes_by_the_page_and_small_writes_are_atomic)
{
	struct ends p = pipe_with(O_NONBLOCK);
	FAILS(read(p.in, buffer, 1), EAGAIN);
	EQUAL(write(p.out, buffer, sizeof buffer), PIPE_CAPACITY);
	EQUAL(read(p.in, buffer, PAGE - 1), PAGE - 1);
	FAILS(write(p.out, buffer, 1), EAGAIN);
	EQUAL(read(p.in, buffer, 1), 1);
	EQUAL(events_of(p.out), POLLOUT);
	EQUAL(write(p.out, buffer, 100), 100);
	EQUAL(events_of(p.out), 0);
	FAILS(write(p.out, buffer, PAGE - 99), EAGAIN);
	EQUAL(write(p.out, buffer, PAGE - 100), PAGE - 100);
}

TEST(a_blocking_write_waits_until_all_is_taken)
{
	struct ends p = pipe_with(0);
	for (size_t i = 0; i < sizeof buffer; i++)
		buffer[i] = (char)(i % 251);
	pid_t writer = SPAWN(EQUAL(write(p.out, buffer, sizeof buffer), sizeof buffer));
	static char copy[sizeof buffer];
	for (size_t done = 0; done < sizeof copy;)
		done += OK(read(p.in, copy + done, sizeof copy - done));
	CHECK(!memcmp(copy, buffer, sizeof copy));
	EQUAL(wait_for(writer), 0);
}

TEST(a_signal_ends_a_write_with_its_progress_and_a_read_with_eintr)
{
	struct ends p = pipe_with(0);
	catch_signal(SIGUSR1, 0);
	ONCE_ASLEEP(kill(getppid(), SIGUSR1));
	FAILS(read(p.in, buffer, 1), EINTR);
	catch_signal(SIGUSR1, SA_RESTART);
	SPAWN(OK(poll(&(struct pollfd){ p.in, POLLIN }, 1, -1)); await_state(getppid(), 'S');
	      kill(getppid(), SIGUSR1));
	EQUAL(write(p.out, buffer, sizeof buffer), PIPE_CAPACITY);
}

TEST(a_bad_buffer_costs_no_data)
{
	struct ends p = pipe_with(O_NONBLOCK);
	FAILS(read(p.in, bad_address, 1), EAGAIN);
	FAILS(write(p.out, page_before_hole() + PAGE - 1, 2), EFAULT);
	put(p.out, "kept");
	FAILS(read(p.in, bad_address, 4), EFAULT);
	SAME_STRING(got(p.in), "kept");
}

TEST(packets_are_read_one_at_a_time)
{
	struct ends p = pipe_with(O_DIRECT);
	put(p.out, "first");
	put(p.out, "second");
	put(p.out, "third");
	SAME_STRING(got(p.in), "first");
	EQUAL(read(p.in, buffer, 2), 2);
	SAME_STRING(got(p.in), "third");
}

TEST(the_size_is_a_power_of_two_that_holds_the_data)
{
	struct ends p = pipe_with(O_NONBLOCK);
	EQUAL(fcntl(p.in, F_GETPIPE_SZ), PIPE_CAPACITY);
	EQUAL(fcntl(p.in, F_SETPIPE_SZ, 0), PAGE);
	EQUAL(fcntl(p.in, F_SETPIPE_SZ, 2 * PAGE + 1), 4 * PAGE);
	EQUAL(write(p.out, buffer, sizeof buffer), 4 * PAGE);
	FAILS(fcntl(p.in, F_SETPIPE_SZ, PAGE), EBUSY);
	FAILS(fcntl(file_with("f", ""), F_GETPIPE_SZ), EBADF);
	give_up_root();
	FAILS(fcntl(p.in, F_SETPIPE_SZ, 1 << 30), EPERM);
}

TEST(opening_a_fifo_waits_for_the_other_end)
{
	OK(mkfifo("fifo", 0600));
	pid_t writer = SPAWN_ASLEEP(put(OK(open("fifo", O_WRONLY)), "met"));
	int fd = OK(open("fifo", O_RDONLY));
	SAME_STRING(got(fd), "met");
	EQUAL(wait_for(writer), 0);
	OK(close(fd));

	catch_signal(SIGUSR1, 0);
	ONCE_ASLEEP(kill(getppid(), SIGUSR1));
	FAILS(open("fifo", O_RDONLY), EINTR);
	FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

TEST(a_fifo_hangs_up_only_after_a_writer_and_forgets_when_closed)
{
	OK(mkfifo("fifo", 0600));
	int reader = OK(open("fifo", O_RDONLY | O_NONBLOCK));
	EQUAL(events_of(reader), 0);
	SAME_STRING(got(reader), "");
	int writer = OK(open("fifo", O_WRONLY));
	put(writer, "lost");
	OK(close(writer));
	EQUAL(events_of(reader), POLLIN | POLLHUP);
	OK(close(reader));
	EQUAL(events_of(OK(open("fifo", O_RDWR))), POLLOUT);
}
