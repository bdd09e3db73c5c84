/* splice, tee, vmsplice, sendfile and copy_file_range. */
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/guest/files.h"

TEST(splice_goes_from_file_to_pipe_to_pipe_to_file)
{
	int from = file_with("from", "0123456789"), to = file_with("to", "..");
	struct ends p = pipe_with(0), q = pipe_with(0);
	off_t at = 6;
	EQUAL(splice(from, &at, p.out, NULL, 100, 0), 4);
	EQUAL(at, 10);
	EQUAL(splice(from, NULL, p.out, NULL, 2, SPLICE_F_MORE), 2);
	EQUAL(lseek(from, 0, SEEK_CUR), 2);
	EQUAL(splice(p.in, NULL, q.out, NULL, 5, SPLICE_F_MOVE), 5);
	at = 1;
	EQUAL(splice(q.in, NULL, to, &at, 100, 0), 5);
	SAME_STRING(text_of("to"), ".67890");
	SAME_STRING(got(p.in), "1");
}

TEST(splice_waits_for_either_pipe_unless_told_not_to)
{
	struct ends p = pipe_with(0), q = pipe_with(0);
	FAILS(splice(p.in, NULL, q.out, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
	ONCE_ASLEEP(put(p.out, "ab"));
	OK(fcntl(q.out, F_SETPIPE_SZ, PAGE));
	EQUAL(splice(p.in, NULL, q.out, NULL, 1, 0), 1);
	FAILS(splice(p.in, NULL, q.out, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
	ONCE_ASLEEP(SAME_STRING(got(q.in), "a"));
	EQUAL(splice(p.in, NULL, q.out, NULL, 1, 0), 1);
	OK(close(p.out));
	SAME_STRING(got(q.in), "b");
	EQUAL(splice(p.in, NULL, q.out, NULL, 1, 0), 0);
}

TEST(what_is_not_accepted_stays_in_the_pipe)
{
	struct ends p = pipe_with(0);
	int to = file_with("to", "");
	put(p.out, "abcdef");
	signal(SIGXFSZ, SIG_IGN);
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, 4 }));
	EQUAL(splice(p.in, NULL, to, NULL, 6, 0), 4);
	FAILS(splice(p.in, NULL, to, NULL, 6, 0), EFBIG);
	SAME_STRING(got(p.in), "ef");
}

TEST(splice_carries_a_socket_through_a_pipe)
{
	int pair[2];
	struct ends p = pipe_with(0);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	put(pair[0], "echo");
	EQUAL(splice(pair[1], NULL, p.out, NULL, 100, 0), 4);
	EQUAL(splice(p.in, NULL, pair[1], NULL, 100, 0), 4);
	SAME_STRING(got(pair[0]), "echo");
}

TEST(splice_refuses_what_makes_no_sense)
{
	int fd = file_with("f", "data");
	struct ends p = pipe_with(0);
	FAILS(splice(fd, NULL, file_with("g", ""), NULL, 1, 0), EINVAL);
	FAILS(splice(p.in, NULL, p.out, NULL, 1, 0), EINVAL);
	FAILS(splice(p.in, &(off_t){ 0 }, fd, NULL, 1, 0), ESPIPE);
	FAILS(splice(fd, NULL, p.in, NULL, 1, 0), EBADF);
	FAILS(splice(fd, &(off_t){ -1 }, p.out, NULL, 1, 0), EINVAL);
	FAILS(splice(p.in, NULL, OK(open("f", O_WRONLY | O_APPEND)), NULL, 1, 0), EINVAL);
	FAILS(splice(OK(eventfd(1, 0)), NULL, p.out, NULL, 8, 0), EINVAL);
}

TEST(tee_leaves_the_original)
{
	struct ends p = pipe_with(0), q = pipe_with(0);
	FAILS(tee(p.in, q.out, 9, SPLICE_F_NONBLOCK), EAGAIN);
	put(p.out, "both");
	EQUAL(tee(p.in, q.out, 3, 0), 3);
	SAME_STRING(got(q.in), "bot");
	SAME_STRING(got(p.in), "both");
	FAILS(tee(p.in, file_with("f", ""), 1, 0), EINVAL);
}

TEST(vmsplice_goes_both_ways_and_stops_at_a_full_pipe)
{
	static char large[2 * PIPE_CAPACITY] __attribute__((aligned(PAGE)));
	struct ends p = pipe_with(0);
	char text[8] = "";
	EQUAL(vmsplice(p.out, (struct iovec[]){ { "ab", 2 }, { "c", 1 } }, 2, 0), 3);
	EQUAL(vmsplice(p.in, &(struct iovec){ text, sizeof text }, 1, 0), 3);
	SAME_STRING(text, "abc");
	struct iovec all = { large, sizeof large };
	EQUAL(vmsplice(p.out, &all, 1, SPLICE_F_GIFT), PIPE_CAPACITY);
	FAILS(vmsplice(p.out, &all, 1, SPLICE_F_NONBLOCK), EAGAIN);
	FAILS(vmsplice(file_with("f", ""), &all, 1, 0), EBADF);
}

TEST(sendfile_moves_one_offset_or_the_other)
{
	enum { SIZE = 1 << 20 };
	int from = file_with("from", "abcdef"), to = file_with("to", "");
	off_t at = 4;
	EQUAL(sendfile(to, from, &at, 9), 2);
	EQUAL(sendfile(to, from, NULL, 3), 3);
	CHECK(at == 6 && lseek(from, 0, SEEK_CUR) == 3);
	SAME_STRING(text_of("to"), "efabc");
	OK(ftruncate(from, SIZE));
	EQUAL(sendfile(to, from, NULL, 2L * SIZE), SIZE - 3);
	at = 0;
	EQUAL(sendfile(pipe_with(O_NONBLOCK).out, from, &at, SIZE), PIPE_CAPACITY);
	FAILS(sendfile(to, pipe_with(0).in, NULL, 1), EINVAL);
	FAILS(sendfile(to, from, bad_address, 1), EFAULT);
}

TEST(copy_file_range_stops_at_the_end_and_refuses_to_overlap)
{
	int from = file_with("from", "abcdef"), to = file_with("to", "....");
	off_t in = 2, out = 1;
	EQUAL(copy_file_range(from, &in, to, &out, 100, 0), 4);
	CHECK(in == 6 && out == 5);
	EQUAL(copy_file_range(from, &in, to, NULL, 100, 0), 0);
	EQUAL(copy_file_range(from, NULL, to, NULL, 1, 0), 1);
	SAME_STRING(text_of("to"), "acdef");
	FAILS(copy_file_range(from, &(off_t){ 0 }, from, &(off_t){ 1 }, 2, 0), EINVAL);
	FAILS(copy_file_range(from, NULL, to, NULL, 1, 1), EINVAL);
	FAILS(copy_file_range(from, NULL, pipe_with(0).out, NULL, 1, 0), EINVAL);
	FAILS(copy_file_range(OK(open(".", O_RDONLY)), NULL, to, NULL, 1, 0), EISDIR);
	FAILS(copy_file_range(from, NULL, OK(open("to", O_WRONLY | O_APPEND)), NULL, 1, 0), EBADF);
}
