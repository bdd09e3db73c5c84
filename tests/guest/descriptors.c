/* Duplicating and closing descriptors, their flags, and signal-driven I/O. */
#include <linux/close_range.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "tests/guest/files.h"

TEST(duplicates_share_the_file_but_not_close_on_exec)
{
	int fd = file_with("f", "abc");
	OK(fcntl(fd, F_SETFD, FD_CLOEXEC));
	int copy = OK(dup(fd));
	EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
	EQUAL(fcntl(copy, F_GETFD), 0);
	OK(lseek(fd, 1, SEEK_SET));
	OK(fcntl(fd, F_SETFL, O_NONBLOCK | O_RDONLY | O_CREAT));
	OK(close(fd));
	FAILS(close(fd), EBADF);
	EQUAL(fcntl(copy, F_GETFL) & (O_ACCMODE | O_NONBLOCK | O_CREAT), O_RDWR | O_NONBLOCK);
	SAME_STRING(got(copy), "bc");
}

TEST(the_lowest_free_number_is_used)
{
	closefrom(100);
	for (int fd = 100; fd < 300; fd++)
		EQUAL(fcntl(2, F_DUPFD, 100), fd);
	OK(close(250));
	OK(close(128));
	EQUAL(fcntl(2, F_DUPFD_CLOEXEC, 129), 250);
	EQUAL(fcntl(250, F_GETFD), FD_CLOEXEC);
	EQUAL(fcntl(2, F_DUPFD, 100), 128);
	OK(close(0));
	EQUAL(dup(2), 0);
}

TEST(dup2_closes_what_was_there)
{
	struct ends p = pipe_with(0);
	FAILS(dup2(-1, p.out), EBADF);
	EQUAL(dup2(p.out, p.out), p.out);
	FAILS(dup3(p.out, p.out, 0), EINVAL);
	FAILS(dup3(p.in, p.out, O_NONBLOCK), EINVAL);
	EQUAL(events_of(p.in), 0);
	EQUAL(dup3(p.in, p.out, O_CLOEXEC), p.out);
	EQUAL(fcntl(p.out, F_GETFD), FD_CLOEXEC);
	EQUAL(events_of(p.in), POLLHUP);
}

TEST(the_limit_bounds_every_way_to_a_number)
{
	int fds[2];
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 70, 70 }));
	FAILS(dup2(2, 70), EBADF);
	FAILS(fcntl(2, F_DUPFD, 70), EINVAL);
	while (dup(2) >= 0)
		continue;
	EQUAL(errno, EMFILE);
	OK(close(69));
	FAILS(pipe(fds), EMFILE);
	EQUAL(dup(2), 69);
}

TEST(close_range_closes_or_marks)
{
	for (int fd = 60; fd < 70; fd++)
		OK(dup2(2, fd));
	FAILS(close_range(2, 1, 0), EINVAL);
	FAILS(close_range(60, 61, 1), EINVAL);
	OK(close_range(61, 64, CLOSE_RANGE_CLOEXEC));
	OK(close_range(64, ~0U, 0));
	OK(close_range(~0U, ~0U, 0));
	EQUAL(fcntl(60, F_GETFD), 0);
	EQUAL(fcntl(63, F_GETFD), FD_CLOEXEC);
	FAILS(fcntl(64, F_GETFD), EBADF);
	FAILS(fcntl(69, F_GETFD), EBADF);
}

static void *close_own_copy(void *unused)
{
	OK(close_range(60, 60, CLOSE_RANGE_UNSHARE));
	FAILS(fcntl(60, F_GETFD), EBADF);
	return NULL;
}

TEST(close_range_can_spare_other_threads)
{
	pthread_t thread;
	OK(dup2(2, 60));
	CHECK(!pthread_create(&thread, NULL, close_own_copy, NULL) && !pthread_join(thread, NULL));
	OK(fcntl(60, F_GETFD));
}

TEST(a_path_descriptor_takes_only_commands_about_descriptors)
{
	int fd = OK(open(".", O_PATH));
	CHECK(OK(fcntl(OK(dup(fd)), F_GETFL)) & O_PATH);
	FAILS(fcntl(fd, F_SETFL, 0), EBADF);
	FAILS(ioctl(fd, FIOCLEX), EBADF);
	FAILS(fcntl(2, 9999), EINVAL);
}

TEST(ioctls_that_every_file_has)
{
	int fd = pipe_with(0).in;
	OK(ioctl(fd, FIOCLEX));
	EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
	OK(ioctl(fd, FIONCLEX));
	EQUAL(fcntl(fd, F_GETFD), 0);
	OK(ioctl(fd, FIONBIO, &(int){ 1 }));
	EQUAL(fcntl(fd, F_GETFL), O_RDONLY | O_NONBLOCK);
	FAILS(ioctl(fd, FIONBIO, bad_address), EFAULT);
	FAILS(ioctl(fd, _IO('?', 1)), ENOTTY);
	FAILS(ioctl(OK(eventfd(0, 0)), FIOASYNC, &(int){ 1 }), ENOTTY);
}

TEST(the_owner_hears_of_input)
{
	struct ends p = pipe_with(0);
	block_signal(SIGIO);
	block_signal(SIGRTMIN);
	OK(fcntl(p.in, F_SETOWN, getpid()));
	put(p.out, "a");
	EQUAL(take_signal(SIGIO).si_signo, 0);
	OK(fcntl(p.in, F_SETFL, O_ASYNC));
	put(p.out, "b");
	EQUAL(take_signal(SIGIO).si_code, SI_KERNEL);

	OK(fcntl(p.in, F_SETSIG, SIGRTMIN));
	EQUAL(fcntl(p.in, F_GETSIG), SIGRTMIN);
	put(p.out, "c");
	siginfo_t info = take_signal(SIGRTMIN);
	CHECK(info.si_code == POLL_IN && info.si_fd == p.in && info.si_band == (POLLIN | POLLRDNORM));
	FAILS(fcntl(p.in, F_SETSIG, 65), EINVAL);
}

TEST(an_owner_is_a_thread_a_process_or_a_group)
{
	int fd = pipe_with(0).in;
	struct f_owner_ex owner;
	OK(setpgid(0, 0));
	OK(fcntl(fd, F_SETOWN, -getpid()));
	OK(fcntl(fd, F_GETOWN_EX, &owner));
	CHECK(owner.type == F_OWNER_PGRP && owner.pid == getpid());
	OK(fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
	EQUAL(syscall(SYS_fcntl, fd, F_GETOWN), gettid());
	FAILS(fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ 3, 0 }), EINVAL);
	FAILS(fcntl(fd, F_SETOWN, INT32_MAX), ESRCH);
}

TEST(a_directory_tells_once_or_every_time)
{
	int dir = OK(open(".", O_RDONLY));
	block_signal(SIGRTMIN);
	OK(fcntl(dir, F_SETSIG, SIGRTMIN));
	OK(fcntl(dir, F_NOTIFY, DN_CREATE));
	int fd = file_with("a", "");
	siginfo_t info = take_signal(SIGRTMIN);
	CHECK(info.si_code == POLL_MSG && info.si_fd == dir);
	file_with("b", "");
	EQUAL(take_signal(SIGRTMIN).si_signo, 0);

	OK(fcntl(dir, F_NOTIFY, DN_MODIFY | DN_RENAME | DN_MULTISHOT));
	put(fd, "x");
	OK(rename("b", "c"));
	OK(unlink("c"));
	OK(fcntl(dir, F_NOTIFY, 0));
	put(fd, "x");
	CHECK(take_signal(SIGRTMIN).si_signo && take_signal(SIGRTMIN).si_signo);
	EQUAL(take_signal(SIGRTMIN).si_signo, 0);
	FAILS(fcntl(fd, F_NOTIFY, DN_MODIFY), ENOTDIR);
}

TEST(a_write_hint_is_remembered)
{
	int fd = file_with("f", "");
	uint64_t hint = 0;
	FAILS(fcntl(fd, F_SET_RW_HINT, &(uint64_t){ 6 }), EINVAL);
	OK(fcntl(fd, F_SET_RW_HINT, &(uint64_t){ RWH_WRITE_LIFE_LONG }));
	OK(fcntl(OK(open("f", O_RDONLY)), F_GET_RW_HINT, &hint));
	EQUAL(hint, RWH_WRITE_LIFE_LONG);
}

TEST(a_descriptor_knows_its_twins_and_whether_it_made_its_file)
{
	enum { DUPFD_QUERY = 1027, CREATED_QUERY };
	int made = file_with("f", ""), found = file_with("f", "");
	if (fcntl(made, CREATED_QUERY) < 0)
		test_skip("needs Linux 6.12");
	CHECK(fcntl(made, CREATED_QUERY) == 1 && fcntl(found, CREATED_QUERY) == 0);
	CHECK(fcntl(made, DUPFD_QUERY, dup(made)) == 1 && fcntl(made, DUPFD_QUERY, found) == 0);
}
