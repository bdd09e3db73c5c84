/* epoll. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "tests/guest/files.h"

static int control(int ep, int op, int fd, uint32_t events)
{
	return epoll_ctl(ep, op, fd, &(struct epoll_event){ events, { .fd = fd } });
}

static int watching(int fd, uint32_t events)
{
	int ep = OK(epoll_create1(EPOLL_CLOEXEC));
	OK(control(ep, EPOLL_CTL_ADD, fd, events));
	return ep;
}

/* The descriptor of the next event, or -1. */
static int next_ready(int ep, int timeout_ms)
{
	struct epoll_event event;
	return OK(epoll_wait(ep, &event, 1, timeout_ms)) ? event.data.fd : -1;
}

TEST(a_level_repeats_an_edge_does_not_and_a_shot_needs_rearming)
{
	struct ends p = pipe_with(0);
	int level = watching(p.in, EPOLLIN), edge = watching(p.in, EPOLLIN | EPOLLET);
	int shot = watching(p.in, EPOLLIN | EPOLLONESHOT);
	for (int round = 0; round < 2; round++) {
		put(p.out, "x");
		CHECK(next_ready(level, 0) == p.in && next_ready(level, 0) == p.in);
		CHECK(next_ready(edge, 0) == p.in && next_ready(edge, 0) == -1);
		EQUAL(next_ready(shot, 0), round ? -1 : p.in);
	}
	OK(control(shot, EPOLL_CTL_MOD, p.in, EPOLLIN));
	EQUAL(next_ready(shot, 0), p.in);
	SAME_STRING(got(p.in), "xx");
	EQUAL(next_ready(level, 1), -1);
}

TEST(reading_an_eventfd_is_no_edge_for_a_reader)
{
	int fd = OK(eventfd(2, EFD_SEMAPHORE)), ep = watching(fd, EPOLLIN | EPOLLET);
	EQUAL(next_ready(ep, 0), fd);
	OK(eventfd_read(fd, &(eventfd_t){ 0 }));
	EQUAL(next_ready(ep, 0), -1);
}

TEST(ready_items_take_turns)
{
	int a = pipe_with(0).out, b = pipe_with(0).out, ep = watching(a, EPOLLOUT);
	OK(control(ep, EPOLL_CTL_ADD, b, EPOLLOUT));
	for (int round = 0; round < 2; round++)
		CHECK(next_ready(ep, 0) == a && next_ready(ep, 0) == b);
}

TEST(a_level_wakes_every_waiter)
{
	struct ends p = pipe_with(0);
	int ep = watching(p.in, EPOLLIN);
	pid_t waiters[3];
	for (int i = 0; i < 3; i++)
		waiters[i] = SPAWN_ASLEEP(EQUAL(next_ready(ep, -1), p.in));
	put(p.out, "x");
	for (int i = 0; i < 3; i++)
		EQUAL(wait_for(waiters[i]), 0);
}

TEST(an_item_lasts_as_long_as_its_file)
{
	int fd = pipe_with(0).out, copy = OK(dup(fd)), ep = watching(fd, EPOLLOUT);
	OK(close(fd));
	EQUAL(next_ready(ep, 0), fd);
	OK(close(copy));
	EQUAL(next_ready(ep, 0), -1);
}

TEST(control_refuses_what_makes_no_sense)
{
	struct ends p = pipe_with(0);
	int ep = watching(p.in, EPOLLIN | EPOLLEXCLUSIVE);
	FAILS(epoll_create(0), EINVAL);
	FAILS(epoll_create1(1), EINVAL);
	FAILS(control(ep, EPOLL_CTL_ADD, p.in, 0), EEXIST);
	FAILS(control(ep, EPOLL_CTL_MOD, p.in, 0), EINVAL);
	FAILS(control(ep, EPOLL_CTL_MOD, p.out, 0), ENOENT);
	FAILS(control(ep, EPOLL_CTL_ADD, p.out, EPOLLEXCLUSIVE | EPOLLONESHOT), EINVAL);
	FAILS(control(ep, EPOLL_CTL_ADD, ep, 0), EINVAL);
	FAILS(control(p.out, EPOLL_CTL_ADD, p.in, 0), EINVAL);
	FAILS(control(ep, EPOLL_CTL_ADD, file_with("f", ""), 0), EPERM);
	FAILS(control(ep, EPOLL_CTL_ADD, OK(open("/dev/null", O_RDONLY)), 0), EPERM);
	FAILS(epoll_ctl(-1, EPOLL_CTL_ADD, -1, NULL), EFAULT);
	OK(epoll_ctl(ep, EPOLL_CTL_DEL, p.in, NULL));
	FAILS(epoll_ctl(ep, EPOLL_CTL_DEL, p.in, NULL), ENOENT);
}

TEST(a_bad_buffer_costs_no_edge)
{
	int fd = pipe_with(0).out, ep = watching(fd, EPOLLOUT | EPOLLET);
	FAILS(epoll_wait(ep, bad_address, 0, 0), EINVAL);
	FAILS(epoll_wait(ep, bad_address, 1, 0), EFAULT);
	EQUAL(next_ready(ep, 0), fd);
}

TEST(instances_nest_five_deep_and_never_in_a_ring)
{
	struct ends p = pipe_with(0);
	int chain[5];
	for (int i = 0; i < 5; i++)
		chain[i] = watching(i ? chain[i - 1] : p.in, EPOLLIN);
	FAILS(control(chain[0], EPOLL_CTL_ADD, chain[1], EPOLLIN), ELOOP);
	/* Which of the two depends on the version of Linux. */
	CHECK(control(OK(epoll_create(1)), EPOLL_CTL_ADD, chain[4], EPOLLIN) &&
	      (errno == ELOOP || errno == EINVAL));
	ONCE_ASLEEP(put(p.out, "x"));
	EQUAL(next_ready(chain[4], -1), chain[3]);
	SAME_STRING(got(p.in), "x");
	EQUAL(events_of(chain[4]), 0);
}

TEST(a_wait_is_never_restarted)
{
	int ep = OK(epoll_create(1));
	struct epoll_event event;
	sigset_t none;
	sigemptyset(&none);
	catch_signal(SIGUSR1, SA_RESTART);
	block_signal(SIGUSR1);
	raise(SIGUSR1);
	EQUAL(epoll_pwait2(ep, &event, 1, &(struct timespec){ 0, 1000 }, NULL), 0);
	FAILS(epoll_pwait2(ep, &event, 1, &(struct timespec){ -1, 0 }, NULL), EINVAL);
	FAILS(epoll_pwait(ep, &event, 1, -1, &none), EINTR);
}

TEST(ten_thousand_descriptors)
{
	enum { COUNT = 10000 };
	struct rlimit limit;
	OK(getrlimit(RLIMIT_NOFILE, &limit));
	if (limit.rlim_max < COUNT + 100)
		test_skip("too low a limit on descriptors");
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }));
	int ep = OK(epoll_create(1));
	for (int i = 0; i < COUNT; i++)
		OK(control(ep, EPOLL_CTL_ADD, OK(eventfd(i % 2, 0)), EPOLLIN));
	static struct epoll_event events[COUNT];
	EQUAL(epoll_wait(ep, events, COUNT, 0), COUNT / 2);
}
