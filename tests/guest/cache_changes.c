/* Writes, locks and changes of attributes that the stub only logs have taken effect for everybody once their
 * calls have returned. */
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <time.h>

#include "tests/guest/rounds.h"
#include "tests/guest/turns.h"

/* The child is past its own start, so nothing of its making reaches the sandbox's kernel until its turn. */
#define OBSERVER(...)                                                                     \
	({                                                                                \
		pid_t observer = SPAWN(*turn = 5; await_turn(1); __VA_ARGS__; *turn = 2); \
		await_turn(5);                                                            \
		observer;                                                                 \
	})

static int create(const char *path, int flags)
{
	return OK(open(path, O_RDWR | O_CREAT | flags, 0644));
}

static struct stat status_of(const char *path)
{
	struct stat st;
	OK(stat(path, &st));
	return st;
}

static int lock_range(int fd, short type, off_t start, off_t size)
{
	return fcntl(fd, F_SETLK, &(struct flock){ type, SEEK_SET, start, size });
}

TEST(a_write_is_seen_at_once_by_a_process_that_has_just_looked)
{
	share_turn();
	OK(close(create("f", 0)));
	pid_t child = SPAWN(*turn = 5; while (*turn != 1) size_of("f"); EQUAL(size_of("f"), 6);
			    SAME_STRING(text_of("f"), "onetwo"); *turn = 2);
	await_turn(5);
	int fd = create("f", 0);
	put(fd, "one");
	put(fd, "two");
	pass_turn(1);
	EQUAL(wait_for(child), 0);
}

TEST(a_process_sees_its_own_writes)
{
	char bytes[8] = "";
	struct stat st;
	warm_up();
	int fd = create("f", 0);
	for (int size = 0; size < 4; size++) {
		EQUAL(size_of("f"), size);
		EQUAL(size_of("f"), size);
		put(fd, "x");
	}
	EQUAL(pread(fd, bytes, 2, 0), 2);
	EQUAL(pwrite(fd, "y", 1, 1), 1);
	EQUAL(pread(fd, bytes, sizeof bytes, 0), 4);
	SAME_STRING(bytes, "xyxx");
	OK(fstat(fd, &st));
	put(fd, "z");
	EQUAL(OK(fstat(fd, &st)) + st.st_size, 5);
}

TEST(a_read_past_what_was_written_finds_the_end)
{
	char byte;
	warm_up();
	int both = create("f", 0), write_only = OK(open("g", O_WRONLY | O_CREAT, 0644));
	for (int size = 1; size < 4; size++) {
		put(both, "x");
		EQUAL(pread(both, &byte, 1, size), 0);
		EQUAL(pread(both, &byte, 1, PAGE), 0);
		FAILS(pread(both, &byte, 1, INT64_MAX), EINVAL);
		EQUAL(pread(both, &byte, 1, size - 1), 1);
		put(write_only, "x");
		FAILS(pread(write_only, &byte, 1, size), EBADF);
	}
}

TEST(appends_go_to_the_end_and_move_the_offset)
{
	warm_up();
	int fd = create("f", O_APPEND);
	put(fd, "ab");
	EQUAL(lseek(fd, 0, SEEK_SET), 0);
	EQUAL(writev(fd, (struct iovec[]){ { "c", 1 }, { "de", 2 } }, 2), 3);
	EQUAL(lseek(fd, 0, SEEK_CUR), 5);
	EQUAL(pwrite(fd, "f", 1, 0), 1);
	EQUAL(lseek(fd, 0, SEEK_CUR), 5);
	SAME_STRING(text_of("f"), "abcdef");
}

TEST(writes_outlive_a_process_that_is_killed)
{
	share_turn();
	pid_t child = SPAWN(put(create("f", 0), "last words"); pass_turn(1));
	await_turn(1);
	OK(kill(child, SIGKILL));
	EQUAL(wait_for(child), 128 + SIGKILL);
	SAME_STRING(text_of("f"), "last words");
}

TEST(a_write_that_must_fail_does)
{
	warm_up();
	int fd = create("f", 0);
	put(fd, "a");
	FAILS(syscall(SYS_write, fd, 1, 1), EFAULT);
	FAILS(pwrite(fd, "b", 1, -1), EINVAL);
	signal(SIGXFSZ, SIG_IGN);
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 2, 2 }));
	EQUAL(write(fd, "bc", 2), 1);
	FAILS(write(fd, "c", 1), EFBIG);
	FAILS(write(OK(open("f", O_RDONLY)), "c", 1), EBADF);
}

TEST(a_file_is_not_stamped_later_than_its_write)
{
	struct timespec written, now;
	warm_up();
	put(create("f", 0), "a");
	OK(clock_gettime(CLOCK_REALTIME, &written));
	do /* with no call */
		OK(clock_gettime(CLOCK_REALTIME, &now));
	while ((now.tv_sec - written.tv_sec) * 1000000000L + now.tv_nsec - written.tv_nsec < 15000000);
	struct timespec stamp = status_of("f").st_mtim;
	CHECK(stamp.tv_sec < written.tv_sec ||
	      (stamp.tv_sec == written.tv_sec && stamp.tv_nsec <= written.tv_nsec));
}

TEST(attributes_are_seen_at_once_and_in_order)
{
	share_turn();
	pid_t child =
		OBSERVER(EQUAL(status_of("f").st_mode & 07777, 0400);
			 EQUAL(status_of("f").st_mtim.tv_sec, 20); EQUAL(status_of("f").st_atim.tv_sec, 10));
	int fd = create("f", 0);
	put(fd, "a");
	OK(futimens(fd, (struct timespec[]){ { 10 }, { 20 } }));
	FAILS(futimens(fd, (struct timespec[]){ { 1, -1 }, { 2 } }), EINVAL);
	OK(fchown(fd, geteuid(), -1));
	OK(fchmod(fd, 0400));
	pass_turn(1);
	EQUAL(wait_for(child), 0);
}

TEST(a_first_read_is_an_access)
{
	struct stat st;
	warm_up();
	int fd = file_with("f", "a");
	OK(futimens(fd, (struct timespec[]){ { 10 }, { 20 } }));
	OK(close(fd));
	fd = OK(open("f", O_RDONLY));
	EQUAL(status_of("f").st_atim.tv_sec, 10);
	SAME_STRING(got(fd), "a");
	OK(fstat(fd, &st));
	EQUAL(status_of("f").st_atim.tv_sec, st.st_atim.tv_sec);
	struct statvfs fs;
	OK(statvfs(".", &fs));
	CHECK(fs.f_flag & ST_NOATIME || st.st_atim.tv_sec > 20);
}

TEST(locks_keep_others_out_at_once)
{
	share_turn();
	pid_t child = OBSERVER(int other = create("f", 0); FAILS(flock(other, LOCK_SH | LOCK_NB), EAGAIN);
			       FAILS(lock_range(other, F_RDLCK, 9, 1), EAGAIN);
			       OK(lock_range(other, F_WRLCK, 3, 2)); OK(lock_range(other, F_WRLCK, 10, 0)));
	int fd = create("f", 0);
	OK(flock(fd, LOCK_EX));
	OK(lock_range(fd, F_WRLCK, 0, 10));
	OK(lock_range(fd, F_UNLCK, 3, 2));
	struct flock test = { F_WRLCK };
	OK(fcntl(fd, F_GETLK, &test));
	EQUAL(test.l_type, F_UNLCK);
	pass_turn(1);
	EQUAL(wait_for(child), 0);
}

TEST(a_close_ends_logged_locks_at_once)
{
	share_turn();
	pid_t child = OBSERVER(int other = create("f", 0); OK(flock(other, LOCK_EX | LOCK_NB));
			       OK(lock_range(other, F_WRLCK, 0, 0)));
	int fd = create("f", 0);
	OK(flock(fd, LOCK_EX) | lock_range(fd, F_WRLCK, 0, 0) | close(fd));
	pass_turn(1);
	EQUAL(wait_for(child), 0);
}

TEST(a_lock_meets_those_that_are_there)
{
	warm_up();
	int fd = create("f", 0);
	OK(fcntl(fd, F_OFD_SETLK, &(struct flock){ F_WRLCK }));
	FAILS(lock_range(fd, F_WRLCK, 0, 1), EAGAIN);
	FAILS(lock_range(OK(creat("g", 0600)), F_RDLCK, 0, 1), EBADF);
}

TEST(a_script_can_be_run_by_another_process_once_it_is_closed)
{
	share_turn();
	pid_t child =
		SPAWN(*turn = 5; await_turn(1); OK(chmod("f", 0755)); *turn = 2; execl("./f", "f", NULL));
	await_turn(5);
	int fd = create("f", 0);
	put(fd, "#!/bin/sh\nexit 7\n");
	OK(close(fd));
	pass_turn(1);
	for (volatile long i = 0; i < 10000000; i++) /* with no call */
		continue;
	EQUAL(wait_for(child), 7);
}

TEST(random_writes_agree_with_a_model)
{
	enum { FILE_BYTES = 400 << 10 };
	static char model[FILE_BYTES], bytes[FILE_BYTES];
	warm_up();
	seed_with(1);
	for (int round = 0; round < 30; round++) {
		int fd = create("f", O_TRUNC);
		long size = 0, pos = 0;
		memset(model, 0, sizeof model);
		for (uint64_t steps = below(600); steps && size < FILE_BYTES / 4 * 3; steps--) {
			bool positioned = !below(4);
			long count = 1 + (long)below(below(20) ? 200 : 60000);
			long at = positioned ? (long)below(size + (below(50) ? 1 : 9000)) : pos;
			memset(model + at, (int)below(256), count);
			EQUAL(positioned ? pwrite(fd, model + at, count, at) : write(fd, model + at, count),
			      count);
			pos += positioned ? 0 : count;
			size = at + count > size ? at + count : size;
			if (!below(30))
				EQUAL(lseek(fd, 0, SEEK_CUR), pos);
			if (!below(30))
				EQUAL(size_of("f"), size);
		}
		EQUAL(pread(fd, bytes, sizeof bytes, 0), size);
		CHECK(!memcmp(bytes, model, size));
		OK(close(fd));
	}
}
