/* Reading, writing, seeking and syncing, and the devices that are only memory. */
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "tests/guest/files.h"

TEST(offsets_advance_only_without_p)
{
	int fd = file_with("f", "abcdef");
	char text[4] = "";
	EQUAL(read(fd, text, 2), 2);
	EQUAL(pread(fd, text, 3, 3), 3);
	SAME_STRING(text, "def");
	EQUAL(pwrite(fd, "X", 1, 5), 1);
	put(fd, "Y");
	SAME_STRING(got(fd), "deX");
	SAME_STRING(got(fd), "");
	SAME_STRING(text_of("f"), "abYdeX");
}

TEST(vectors_are_filled_and_emptied_in_order)
{
	int fd = file_with("f", "");
	char a[3] = "", b[5] = "";
	struct iovec out[] = { { "ab", 2 }, { NULL, 0 }, { "cdef", 4 } },
		     in[] = { { a, 2 }, { NULL, 0 }, { b, 4 } };
	EQUAL(writev(fd, out, 3), 6);
	EQUAL(pwritev(fd, out, 1, 6), 2);
	EQUAL(preadv(fd, in, 3, 2), 6);
	SAME_STRING(a, "cd");
	SAME_STRING(b, "efab");
	EQUAL(readv(fd, in, 3), 2);
	SAME_STRING(a, "ab");
}

TEST(vectors_have_limits)
{
	int fd = file_with("f", "");
	static struct iovec many[1025];
	for (int i = 0; i < 1025; i++)
		many[i] = (struct iovec){ "x", 1 };
	EQUAL(writev(fd, many, 1024), 1024);
	FAILS(writev(fd, many, 1025), EINVAL);
	EQUAL(writev(fd, many, 0), 0);
	FAILS(writev(fd, bad_address, 1), EFAULT);
	many[1].iov_len = -1;
	FAILS(writev(fd, many, 2), EINVAL);
}

TEST(a_large_transfer_is_whole)
{
	enum { SIZE = (3 << 20) + 5 };
	static char out[SIZE], in[SIZE + 1];
	for (int i = 0; i < SIZE; i++)
		out[i] = (char)(i % 251);
	int fd = file_with("f", "");
	EQUAL(write(fd, out, SIZE), SIZE);
	EQUAL(pread(fd, in, sizeof in, 0), SIZE);
	CHECK(!memcmp(in, out, SIZE));
}

TEST(the_position_is_checked_before_the_descriptor_and_its_kind_before_its_mode)
{
	struct ends p = pipe_with(0);
	char byte;
	FAILS(pread(-1, &byte, 1, -1), EINVAL);
	FAILS(pread(p.out, &byte, 1, 0), ESPIPE);
	FAILS(read(p.out, bad_address, 1), EBADF);
	FAILS(write(p.in, "", 0), EBADF);
	FAILS(read(OK(open(".", O_PATH)), &byte, 1), EBADF);
	FAILS(read(OK(open(".", O_RDONLY)), &byte, 0), EISDIR);
	FAILS(pwrite(file_with("f", ""), "ab", 2, INT64_MAX - 1), EINVAL);
}

TEST(a_fault_shortens_a_transfer_with_a_file)
{
	int fd = file_with("f", "0123456789");
	char *end = page_before_hole() + PAGE;
	FAILS(read(fd, bad_address, 4), EFAULT);
	EQUAL(read(fd, end - 3, 8), 3);
	EQUAL(lseek(fd, 0, SEEK_CUR), 3);
	FAILS(write(fd, bad_address, 4), EFAULT);
	OK(lseek(fd, 0, SEEK_END));
	EQUAL(read(fd, bad_address, 4), 0);
	EQUAL(write(fd, end - PAGE, 2L * PAGE), PAGE);
}

TEST(appending_ignores_the_position)
{
	int fd = file_with("f", "ab");
	struct iovec x = { "x", 1 };
	EQUAL(pwritev2(fd, &x, 1, -1, RWF_APPEND | RWF_DSYNC), 1);
	EQUAL(lseek(fd, 0, SEEK_CUR), 3);
	OK(fcntl(fd, F_SETFL, O_APPEND));
	EQUAL(pwrite(fd, "y", 1, 0), 1);
	EQUAL(lseek(fd, 0, SEEK_CUR), 3);
	SAME_STRING(text_of("f"), "abxy");
	FAILS(pwritev2(fd, &x, 1, 0, 1 << 30), EOPNOTSUPP);
	FAILS(preadv2(fd, &x, 1, -2, 0), EINVAL);
}

TEST(writers_that_share_an_offset_never_overlap)
{
	enum { WRITES = 300 };
	int fd = file_with("f", "");
	pid_t child = OK(fork());
	for (int i = 0; i < WRITES; i++)
		put(fd, "0123456789");
	if (!child)
		_exit(0);
	EQUAL(wait_for(child), 0);
	EQUAL(lseek(fd, 0, SEEK_END), 2 * WRITES * 10);
}

TEST(seeking)
{
	int fd = file_with("f", "abcdef");
	EQUAL(lseek(fd, -2, SEEK_END), 4);
	EQUAL(pending(fd), 2);
	EQUAL(lseek(fd, 10, SEEK_CUR), 14);
	FAILS(lseek(fd, -15, SEEK_CUR), EINVAL);
	FAILS(lseek(fd, 0, 5), EINVAL);
	EQUAL(lseek(fd, 1, SEEK_HOLE), 6);
	FAILS(lseek(fd, 6, SEEK_DATA), ENXIO);
	FAILS(lseek(pipe_with(0).in, 0, SEEK_CUR), ESPIPE);
}

TEST(syncing_and_advice_need_a_file)
{
	int fd = file_with("f", "abc"), stream = pipe_with(0).in;
	OK(fsync(fd));
	OK(fdatasync(fd));
	FAILS(fsync(stream), EINVAL);
	FAILS(fdatasync(-1), EBADF);
	OK(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT));
	FAILS(sync_file_range(fd, -1, 0, 0), EINVAL);
	FAILS(sync_file_range(fd, 0, 0, 8), EINVAL);
	FAILS(sync_file_range(stream, 0, 0, 0), ESPIPE);
	OK(readahead(fd, 0, PAGE));
	FAILS(readahead(stream, 0, PAGE), EINVAL);
	EQUAL(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
	EQUAL(posix_fadvise(fd, 0, 0, 6), EINVAL);
	EQUAL(posix_fadvise(stream, 0, 0, POSIX_FADV_NORMAL), ESPIPE);
}

TEST(null_takes_everything_and_gives_nothing)
{
	int fd = OK(open("/dev/null", O_RDWR | O_TRUNC));
	struct stat status;
	OK(fstat(fd, &status));
	CHECK(S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3));
	EQUAL(write(fd, bad_address, 100), 100);
	EQUAL(read(fd, bad_address, 100), 0);
	EQUAL(lseek(fd, 100, SEEK_SET), 0);
	CHECK(!isatty(fd) && errno == ENOTTY);
}

TEST(zero_and_full_read_as_zeroes)
{
	int zero = OK(open("/dev/zero", O_RDWR)), full = OK(open("/dev/full", O_RDWR));
	long word = -1;
	CHECK(read(zero, &word, sizeof word) == sizeof word && !word--);
	CHECK(pread(full, &word, sizeof word, 9) == sizeof word && !word);
	put(zero, "gone");
	FAILS(write(full, "x", 1), ENOSPC);
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, zero, 0);
	EQUAL(wait_for(SPAWN(*page = 7)), 0);
	EQUAL(*page, 7);
}

TEST(random_devices_never_repeat)
{
	uint64_t a[2], b[2];
	int fd = OK(open("/dev/random", O_RDONLY)), bits = 0;
	EQUAL(read(fd, a, sizeof a), sizeof a);
	EQUAL(read(OK(open("/dev/urandom", O_RDONLY)), b, sizeof b), sizeof b);
	CHECK(memcmp(a, b, sizeof a) != 0);
	EQUAL(events_of(fd), POLLIN);
	OK(ioctl(fd, RNDGETENTCNT, &bits));
	CHECK(bits > 0);
}

TEST(the_links_in_dev_lead_to_descriptors)
{
	struct ends p = pipe_with(0);
	OK(dup2(p.in, STDIN_FILENO));
	put(OK(open(formatted("/dev/fd/%d", p.out), O_WRONLY)), "round");
	SAME_STRING(got(OK(open("/dev/stdin", O_RDONLY))), "round");
}

TEST(a_fault_in_a_vector_ends_it_there)
{
	int fd = file_with("f", "0123456789");
	char first[3] = "", last[3] = "";
	struct iovec parts[] = { { first, 2 }, { page_before_hole() + PAGE - 1, 2 }, { last, 2 } };
	EQUAL(readv(fd, parts, 3), 3);
	CHECK(!strcmp(first, "01") && !*last);
	parts[1].iov_base = bad_address;
	EQUAL(pwritev(fd, parts, 3, 10), 2);
}
