/* Threads as coroutines. Each gives way only to the event loop, and only without the kernel lock. */
#include "tests/fuzz/machine/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include "base/core.h"
#include "common/loop.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/wrap.h"

#define START_NS (1000 * NS_PER_SEC)
enum { THREADS_MAX = 64, STACK_BYTES = 1 << 20, DEADLINES_PER_SLEEP = 24 };

struct thread {
	enum { READY, WAITING, PAUSED } state;
	uint32_t *word;
	uint64_t deadline;
	struct errand errand;

	void *(*start)(void *argument);
	void *argument, *registers;
	const void *stack;
	size_t stack_size;
};

static struct thread loop_thread, threads[THREADS_MAX], *current = &loop_thread;
static size_t thread_count;
static uint64_t now;
static _Thread_local bool in_use; /* libFuzzer has a thread of its own */

#define for_each_thread(t) for (struct thread *t = threads; t < threads + thread_count; t++)

void threads_begin(void)
{
	in_use = true;
	now = START_NS;
}

void threads_end(void)
{
	in_use = false;
	for_each_thread(t)
		t->errand = (struct errand){ 0 };
}

bool threads_in_use(void)
{
	return in_use;
}

uint64_t threads_now(void)
{
	return now += NS_PER_US;
}

struct errand *threads_errand(void)
{
	return &current->errand;
}

static void switch_to(struct thread *next)
{
	struct thread *self = current;
	void *fake_stack;
	current = next;
	__sanitizer_start_switch_fiber(&fake_stack, next->stack, next->stack_size);
	stack_switch(&self->registers, next->registers);
	__sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
}

static void thread_main(void)
{
	__sanitizer_finish_switch_fiber(NULL, &loop_thread.stack, &loop_thread.stack_size);
	current->start(current->argument);
	EXPECT(!"a worker ends, which would make the heap's count differ between runs");
}

WRAP(int, pthread_create,
     (pthread_t * id, const pthread_attr_t *attributes, void *(*start)(void *), void *argument))
{
	if (!in_use)
		return real_pthread_create(id, attributes, start, argument);
	char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT(thread_count < THREADS_MAX && stack != MAP_FAILED && !mprotect(stack, PAGE_BYTES, PROT_NONE));
	threads[thread_count++] =
		(struct thread){ .start = start,
				 .argument = argument,
				 .registers = stack_prepare(stack + STACK_BYTES, thread_main),
				 .stack = stack,
				 .stack_size = STACK_BYTES };
	return 0;
}

static void run_ready(void)
{
	for (bool any = true; any;) {
		any = false;
		for_each_thread(t) {
			if (t->state == READY || (t->state == WAITING && t->deadline <= now)) {
				t->state = READY;
				switch_to(t);
				any = true;
			}
		}
	}
}

void threads_settle(void)
{
	timers_fire(now);
	kernel_unlock();
	run_ready();
	kernel_lock();
}

void threads_count_step(void)
{
	for_each_thread(t)
		if (t->state == PAUSED && !t->errand.call.pause_steps--)
			t->state = READY;
}

void threads_resume_all(void)
{
	for_each_thread(t) {
		t->errand.call.pause = 0;
		if (t->state == PAUSED)
			t->state = READY;
	}
	threads_settle();
}

static bool skip_to_deadline_before(uint64_t limit)
{
	const struct timer *timer = tree_first(&loop.timers, struct timer, node);
	uint64_t next = timer ? timer_deadline(timer) : FOREVER;
	for_each_thread(t)
		if (t->state == WAITING)
			next = MIN(next, t->deadline);
	if (next >= limit)
		return false;
	now = MAX(now, next);
	threads_settle();
	return true;
}

bool threads_skip_to_next_deadline(void)
{
	return skip_to_deadline_before(now + 100000 * NS_PER_SEC);
}

void threads_pass_time(uint64_t duration_ns)
{
	uint64_t end = now + duration_ns;
	for (int i = 0; i < DEADLINES_PER_SLEEP && skip_to_deadline_before(end); i++)
		continue;
	now = MAX(now, end);
	threads_settle();
}

void threads_may_pause(void)
{
	if (core.lock || !current->errand.call.pause || --current->errand.call.pause)
		return;
	current->state = PAUSED;
	current->errand.call.pause_steps++; /* its own is yet to be counted */
	switch_to(&loop_thread);
}

bool threads_may_fail(void)
{
	return in_use && current->errand.call.failure && !--current->errand.call.failure;
}

long threads_futex(uint32_t *word, int op, uint32_t value, const struct timespec *deadline)
{
	if ((op & FUTEX_CMD_MASK) == FUTEX_WAKE) {
		for_each_thread(t)
			if (t->state == WAITING && t->word == word)
				t->state = READY;
		return 0;
	}
	EXPECT(!core.lock);
	if (*word != value)
		return -EAGAIN;
	if (current == &loop_thread) {
		run_ready();
		return 0;
	}
	current->state = WAITING;
	current->word = word;
	current->deadline = deadline ? timespec_to_ns(*deadline) : FOREVER;
	switch_to(&loop_thread);
	threads_may_pause(); /* between a wake-up and the lock, anything can happen */
	return now >= current->deadline ? -ETIMEDOUT : 0;
}
