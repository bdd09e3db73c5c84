/* Timers, and watches over ppoll. SIGCHLD, which only the loop's sleep unblocks, is also how it is woken. */
#include "common/loop.h"

#include "common/heap.h"
#include "common/poll_ring.h"

enum { POLLED_INLINE = 64, REAP_ANYWAY_MS = 50 };

struct loop loop;
uint64_t clock_offsets[CLOCK_OFFSET_COUNT];

static void call_hook(void (*hook)(void))
{
	if (hook)
		hook();
}

void loop_begin_sleep(uint64_t deadline)
{
	loop.wake_ns = deadline;
	call_hook(loop.hooks.unlock);
}

void loop_end_sleep(void)
{
	call_hook(loop.hooks.lock);
	loop.wake_ns = 0;
}

void loop_wake(void)
{
	if (loop.wake_ns)
		host_tgkill(loop.pid, loop.pid, SIGCHLD);
	loop.wake_ns = 0;
}

void timer_start(struct timer *timer, uint64_t deadline)
{
	timer_stop(timer);
	tree_insert(&loop.timers, &timer->node, deadline);
	if (deadline < loop.wake_ns)
		loop_wake();
}

void timer_stop(struct timer *timer)
{
	if (timer_running(timer))
		tree_remove(&loop.timers, &timer->node);
}

void timers_fire(uint64_t now)
{
	struct timer *timer;
	while ((timer = tree_first(&loop.timers, struct timer, node)) && timer_deadline(timer) <= now) {
		timer_stop(timer);
		if (timer->fire)
			timer->fire(timer);
	}
}

void watch_arm(struct watch *watch, uint32_t events)
{
	if ((list_linked(&watch->link) || watch->request) && !(events & ~watch->events))
		return;
	poll_ring_withdraw(watch);
	if (!list_linked(&watch->link))
		list_append(&loop.watches, &watch->link);
	watch->events |= events;
	loop_wake();
}

static void watch_disarm(struct watch *watch)
{
	list_remove(&watch->link);
	watch->events = 0;
	watch->slot = 0;
}

void watch_fire(struct watch *watch, uint32_t events)
{
	call_hook(loop.hooks.host_event);
	watch->ready(watch, events);
}

void watch_cancel(struct watch *watch)
{
	if (watch->slot || watch->request)
		loop_wake(); /* the poll holds the host's file open */
	poll_ring_withdraw(watch);
	watch_disarm(watch);
}

static void on_wake(int signo, siginfo_t *info, void *context)
{
	if (info->si_code != SI_TKILL)
		loop.next_reaping_ns = 0;
}

/* A loop that always finds a descriptor ready never takes the signal, so now and then it looks anyway. */
bool loop_should_reap(void)
{
	uint64_t now = monotonic_now();
	if (now < loop.next_reaping_ns)
		return false;
	loop.next_reaping_ns = now + REAP_ANYWAY_MS * NS_PER_MS;
	return true;
}

void loop_init(struct loop_hooks hooks)
{
	loop.hooks = hooks;
	loop.pid = getpid();
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_SETMASK, &child, NULL);
	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_sigaction = on_wake, .sa_flags = SA_SIGINFO | SA_NOCLDSTOP },
		  NULL);
}

static size_t count_watches(void)
{
	size_t count = 0;
	list_for_each(watch, &loop.watches, struct watch, link)
		count++;
	return count;
}

static void report_ready(const struct pollfd *polled)
{
	/* A callback may cancel any watch, so those yet to be told wait on a list of their own. */
	struct list ready = { 0 };
	list_for_each_safe(watch, &loop.watches, struct watch, link) {
		if (watch->slot && polled[watch->slot - 1].revents) {
			list_remove(&watch->link);
			list_append(&ready, &watch->link);
		} else {
			watch->slot = 0;
		}
	}
	for (struct watch *watch; (watch = list_first(&ready, struct watch, link));) {
		uint32_t events = polled[watch->slot - 1].revents;
		watch_disarm(watch);
		watch_fire(watch, events);
	}
}

static void ppoll_run_once(uint64_t deadline)
{
	struct pollfd few[POLLED_INLINE];
	size_t count = count_watches(), used = 0;
	AUTO_FREE struct pollfd *many = count > POLLED_INLINE ? kalloc_array(count, sizeof *many) : NULL;
	struct pollfd *polled = many ?: few;
	if (!many) /* out of memory, the oldest watches are still served */
		count = MIN(count, POLLED_INLINE);
	list_for_each(watch, &loop.watches, struct watch, link) {
		if (used == count)
			break;
		polled[used++] = (struct pollfd){ .fd = watch->fd, .events = (short)watch->events };
		watch->slot = used;
	}

	struct timespec timeout = timespec_from_ns(ns_until(deadline, monotonic_now()));
	loop_begin_sleep(deadline);
	host_ppoll(polled, used, deadline < FOREVER ? &timeout : NULL, &loop.blocked);
	loop_end_sleep();

	report_ready(polled);
}

void loop_run_once(void)
{
	struct timer *first = tree_first(&loop.timers, struct timer, node);
	uint64_t deadline = first ? timer_deadline(first) : FOREVER;
	if (loop.poll_ring)
		poll_ring_run_once(deadline);
	else
		ppoll_run_once(deadline);
	timers_fire(monotonic_now());
}
