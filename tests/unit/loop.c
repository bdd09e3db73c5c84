/* The event loop, over ppoll and over a ring; and what the rings refuse. */
#include "common/loop.h"

#include <check.h>
#include <stdio.h>

#include "base/core.h"
#include "common/heap.h"
#include "hostfilter/ring.h"

enum { MANY = 400 }; /* more than a ring takes at once */

struct probe {
	struct watch watch;
	int far, fired;
	uint32_t events;
};

static void on_ready(struct watch *watch, uint32_t events)
{
	struct probe *probe = container_of(watch, struct probe, watch);
	probe->fired++;
	probe->events = events;
}

static struct probe *probe_new(uint32_t events)
{
	int pair[2];
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	struct probe *probe = kmemdup(&(struct probe){ { pair[0], on_ready }, pair[1] }, sizeof *probe);
	watch_arm(&probe->watch, events);
	return probe;
}

static void on_time(struct timer *timer)
{
}

/* Returns how many turns it took. */
static int run_briefly(void)
{
	struct timer timer = { .fire = on_time };
	int turns = 0;
	for (timer_start(&timer, deadline_after(20 * NS_PER_MS)); timer_running(&timer); turns++)
		loop_run_once();
	return turns;
}

static void run_until_fired(const struct probe *probe)
{
	while (!probe->fired)
		loop_run_once();
}

static void start_loop(void)
{
	core_start_loop();
	kernel_lock();
}

static void start_loop_with_ring(void)
{
	start_loop();
	ck_assert(loop_use_ring());
}

START_TEST(a_watch_fires_once_for_any_of_its_events)
{
	struct probe *probe = probe_new(POLLIN);
	run_briefly();
	ck_assert_int_eq(probe->fired, 0);
	watch_arm(&probe->watch, POLLOUT);
	run_until_fired(probe);
	ck_assert_int_eq(write(probe->far, "x", 1), 1);
	run_briefly();
	ck_assert(probe->fired == 1 && probe->events == POLLOUT);
	kfree(probe);
}
END_TEST

START_TEST(a_cancelled_watch_lets_go_of_its_file_and_its_memory)
{
	uint64_t before = heap_quota.used;
	struct probe *probe = probe_new(POLLIN);
	int far = probe->far;
	run_briefly();
	watch_cancel(&probe->watch);
	close(probe->watch.fd);
	kfree(probe);
	run_briefly();
	ck_assert_int_eq(poll(&(struct pollfd){ far, POLLIN }, 1, 2000), 1);
	ck_assert_uint_eq(heap_quota.used, before);
}
END_TEST

START_TEST(a_half_closed_socket_is_waited_on_without_spinning)
{
	struct probe *probe = probe_new(POLLOUT);
	char bytes[4096] = { 0 };
	while (write(probe->watch.fd, bytes, sizeof bytes) > 0)
		continue;
	shutdown(probe->far, SHUT_WR);
	ck_assert_int_lt(run_briefly(), 10);
	ck_assert_int_eq(probe->fired, 0);
	while (read(probe->far, bytes, sizeof bytes) > 0)
		continue;
	run_until_fired(probe);
	ck_assert_uint_eq(probe->events, POLLOUT);
	kfree(probe);
}
END_TEST

START_TEST(many_watches_all_fire)
{
	struct probe *probes[MANY];
	for (int i = 0; i < MANY; i++)
		probes[i] = probe_new(POLLOUT);
	for (int i = 0; i < MANY; i++) {
		run_until_fired(probes[i]);
		kfree(probes[i]);
	}
	ck_assert(list_empty(&loop.watches));
}
END_TEST

static int try_operation(enum ring_kind kind, int fd, int opcode, int flags)
{
	struct io_uring ring;
	struct io_uring_cqe *done;
	ck_assert_int_eq(ring_open(&ring, kind, 1, fd), 0);
	struct io_uring_sqe *entry = io_uring_get_sqe(&ring);
	io_uring_prep_rw(opcode, entry, flags & IOSQE_FIXED_FILE ? 0 : fd, NULL, 0, 0);
	entry->flags = flags;
	io_uring_submit(&ring);
	int result = io_uring_peek_cqe(&ring, &done) ? -EINPROGRESS : done->res;
	io_uring_queue_exit(&ring);
	return result;
}

START_TEST(a_ring_does_only_what_is_published)
{
	int fd = probe_new(POLLIN)->far;
	for (enum ring_kind kind = RING_EVENTS; kind <= RING_PACKETS; kind++) {
		int flags = kind == RING_PACKETS ? IOSQE_FIXED_FILE : 0;
		for (int opcode = 0; opcode <= IORING_OP_LINKAT; opcode++) {
			bool published = false;
			for (const struct ring_operation *each = ring_operations; each->name; each++)
				published |= each->kind == kind && each->opcode == opcode;
			ck_assert_int_eq(try_operation(kind, fd, opcode, flags) != -EACCES, published);
		}
	}
	ck_assert_int_eq(try_operation(RING_PACKETS, fd, IORING_OP_WRITEV, 0), -EACCES);
	ck_assert_int_eq(try_operation(RING_PACKETS, fd, IORING_OP_WRITEV, IOSQE_FIXED_FILE | IOSQE_ASYNC),
			 -EACCES);
}
END_TEST

static TCase *add_watch_tests(Suite *suite, const char *name, void (*start)(void))
{
	TCase *tests = tcase_create(name);
	tcase_add_checked_fixture(tests, start, NULL);
	tcase_add_test(tests, a_watch_fires_once_for_any_of_its_events);
	tcase_add_test(tests, a_cancelled_watch_lets_go_of_its_file_and_its_memory);
	tcase_add_test(tests, a_half_closed_socket_is_waited_on_without_spinning);
	tcase_add_test(tests, many_watches_all_fire);
	suite_add_tcase(suite, tests);
	return tests;
}

int main(void)
{
	Suite *suite = suite_create("loop");
	add_watch_tests(suite, "ppoll", start_loop);
	struct io_uring ring;
	if (io_uring_queue_init(1, &ring, 0))
		puts("the host refuses io_uring, so only ppoll is tested");
	else
		tcase_add_test(add_watch_tests(suite, "ring", start_loop_with_ring),
			       a_ring_does_only_what_is_published);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
