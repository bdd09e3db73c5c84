/* Threads that open, use and close the same few descriptors at random. Any call may fail; what must hold
 * is that all of them return, and that nothing is left open or locked. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/timerfd.h>

#include "tests/guest/files.h"

enum { THREADS = 4, STEPS = 3000, FIRST_FD = 100, FD_COUNT = 12 };

static int any_fd(unsigned *seed)
{
	return FIRST_FD + rand_r(seed) % FD_COUNT;
}

static void place(int fd, unsigned *seed)
{
	dup2(fd, any_fd(seed));
	close(fd);
}

static void open_something(unsigned *seed)
{
	int fds[2] = { -1, -1 };
	switch (rand_r(seed) % 6) {
	case 0:
		OK(pipe(fds));
		break;
	case 1:
		fds[0] = epoll_create(1);
		break;
	case 2:
		fds[0] = eventfd(0, 0);
		break;
	case 3:
		fds[0] = timerfd_create(CLOCK_MONOTONIC, 0);
		timerfd_settime(fds[0], 0, &(struct itimerspec){ { 0, 100000 }, { 0, 1 } }, NULL);
		break;
	case 4:
		fds[0] = posix_openpt(O_RDWR | O_NOCTTY);
		unlockpt(fds[0]);
		fds[1] = ioctl(fds[0], TIOCGPTPEER, O_RDWR | O_NOCTTY);
		break;
	default:
		fds[0] = open("f", O_RDWR);
	}
	place(fds[0], seed);
	place(fds[1], seed);
}

static void use_something(unsigned *seed)
{
	char buffer[2 * PAGE] = "line\n";
	int a = any_fd(seed), b = any_fd(seed), number = rand_r(seed);
	size_t size = number % sizeof buffer;
	struct epoll_event event = { EPOLLIN | EPOLLOUT | (number & 8 ? EPOLLET : 0) };
	struct flock range = { .l_type = (short)(number % 3), .l_start = number % 7, .l_len = number % 5 };
	switch (rand_r(seed) % 12) {
	case 0:
		read(a, buffer, size);
		break;
	case 1:
		write(a, buffer, size);
		break;
	case 2:
		splice(a, NULL, b, NULL, size, 0);
		break;
	case 3:
		tee(a, b, size, 0);
		break;
	case 4:
		sendfile(a, b, NULL, size);
		break;
	case 5:
		epoll_ctl(a, 1 + number % 3, b, &event);
		break;
	case 6:
		epoll_wait(a, &event, 1, 1);
		break;
	case 7:
		poll((struct pollfd[]){ { a, POLLIN }, { b, POLLOUT } }, 2, 1);
		break;
	case 8:
		fcntl(a, number & 16 ? F_SETLKW : F_OFD_SETLKW, &range);
		break;
	case 9:
		flock(a, number & 1 ? LOCK_SH : LOCK_EX);
		break;
	case 10:
		fcntl(a, F_SETFL, number & O_NONBLOCK);
		break;
	default:
		close(a);
	}
}

static void *churn(void *first_seed)
{
	unsigned seed = (uintptr_t)first_seed;
	for (int step = 0; step < STEPS; step++)
		(step % 6 ? use_something : open_something)(&seed);
	return NULL;
}

TEST(descriptors_are_closed_under_calls_that_use_them)
{
	int fd = file_with("f", "");
	struct ends witness = pipe_with(0);
	OK(dup2(witness.out, FIRST_FD));
	OK(close(witness.out));
	signal(SIGPIPE, SIG_IGN);
	catch_signal(SIGUSR1, 0);

	pthread_t threads[THREADS];
	for (uintptr_t i = 0; i < THREADS; i++)
		EQUAL(pthread_create(&threads[i], NULL, churn, (void *)i), 0);
	for (int done = 0; done < THREADS; done += !pthread_tryjoin_np(threads[done], NULL)) {
		for (int i = done; i < THREADS; i++) /* out of any call that would block for ever */
			pthread_kill(threads[i], SIGUSR1);
		usleep(200);
	}

	OK(close_range(FIRST_FD, FIRST_FD + FD_COUNT, 0));
	CHECK(events_of(witness.in) & POLLHUP);
	OK(flock(fd, LOCK_EX | LOCK_NB));
	OK(fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }));
}
