/* Futexes, through libc's locks and directly. */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>

#include "tests/guest/harness.h"

enum { FUTEX2_WAKE = 454, FUTEX2_WAIT, FUTEX2_REQUEUE, U32 = 2 };

static long futex(uint32_t *word, int op, uint32_t value, long fourth, uint32_t *second, uint32_t third)
{
	return syscall(SYS_futex, word, op, value, fourth, second, third);
}

static void *shared_page(void)
{
	return (void *)OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

static pid_t waiter_on(uint32_t *word, uint32_t bitset)
{
	return SPAWN(OK(futex(word, FUTEX_WAIT_BITSET, *word, 0, NULL, bitset)));
}

/* Requeueing a futex on itself counts its waiters. */
static void await_waiters(uint32_t *word, int count)
{
	while (OK(futex(word, FUTEX_CMP_REQUEUE, 0, count, word, *word)) < count)
		usleep(1000);
}

TEST(wait_checks_the_word_and_times_out)
{
	uint32_t word = 1;
	struct timespec soon = { 0, 1000000 };
	FAILS(futex(&word, FUTEX_WAIT, 2, 0, NULL, 0), EAGAIN);
	FAILS(futex(&word, FUTEX_WAIT_PRIVATE, 1, (long)&soon, NULL, 0), ETIMEDOUT);
	FAILS(futex(&word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 1, (long)&soon, NULL, 1), ETIMEDOUT);
	FAILS(futex(bad_address, FUTEX_WAIT, 1, 0, NULL, 0), EFAULT);
	FAILS(futex((uint32_t *)((char *)&word + 1), FUTEX_WAKE, 1, 0, NULL, 0), EINVAL);
	FAILS(futex(&word, 99, 0, 0, NULL, 0), ENOSYS);
}

TEST(bitsets_and_requeueing_choose_who_wakes)
{
	uint32_t *word = shared_page();
	pid_t first = waiter_on(word, 1), second = waiter_on(word, 2);
	await_waiters(word, 2);
	EQUAL(futex(word, FUTEX_WAKE_BITSET, 9, 0, NULL, 2), 1);
	EQUAL(wait_for(second), 0);
	FAILS(futex(word, FUTEX_CMP_REQUEUE, 0, 1, word + 1, 5), EAGAIN);
	EQUAL(futex(word, FUTEX_CMP_REQUEUE, 0, 1, word + 1, 0), 1);
	EQUAL(futex(word, FUTEX_WAKE, 1, 0, NULL, 0), 0);
	EQUAL(futex(word, FUTEX_WAKE_OP, 1, 1, word + 1, FUTEX_OP(FUTEX_OP_ADD, 3, FUTEX_OP_CMP_EQ, 0)), 1);
	EQUAL(word[1], 3);
	EQUAL(wait_for(first), 0);
}

TEST(waitv_says_which_futex_woke)
{
	uint32_t *word = shared_page();
	struct futex_waitv waits[] = { { 0, (uintptr_t)word, U32 }, { 0, (uintptr_t)(word + 1), U32 } };
	if (syscall(SYS_futex_waitv, NULL, 0, 0, NULL, 0) && errno == ENOSYS)
		test_skip("the host has no futex_waitv");
	pid_t child = SPAWN(EQUAL(syscall(SYS_futex_waitv, waits, 2, 0, NULL, 0), 1));
	await_waiters(word + 1, 1);
	EQUAL(futex(word + 1, FUTEX_WAKE, 1, 0, NULL, 0), 1);
	EQUAL(wait_for(child), 0);
}

TEST(the_separate_calls_wait_requeue_and_wake)
{
	uint32_t *word = shared_page();
	struct futex_waitv pair[] = { { 0, (uintptr_t)word, U32 }, { 0, (uintptr_t)(word + 1), U32 } };
	if (syscall(FUTEX2_WAKE, word, 1L, 1, U32) && errno == ENOSYS)
		test_skip("the host has no futex_wake");
	pid_t child = SPAWN(OK(syscall(FUTEX2_WAIT, word, 0L, 1L, U32, NULL, 0)));
	await_waiters(word, 1);
	EQUAL(syscall(FUTEX2_REQUEUE, pair, 0, 0, 1), 1);
	EQUAL(syscall(FUTEX2_WAKE, word + 1, 1L, 1, U32), 1);
	EQUAL(wait_for(child), 0);
}

struct counted {
	pthread_mutex_t lock;
	long count;
};

static struct counted *shared_lock(int protocol)
{
	struct counted *c = shared_page();
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	EQUAL(pthread_mutex_init(&c->lock, &attributes), 0);
	return c;
}

static void count_up(struct counted *c)
{
	for (int i = 0; i < 200; i++) {
		EQUAL(pthread_mutex_lock(&c->lock), 0);
		long count = c->count;
		getppid();
		c->count = count + 1;
		EQUAL(pthread_mutex_unlock(&c->lock), 0);
	}
}

TEST(locks_exclude_other_processes)
{
	for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
		struct counted *c = shared_lock(protocol);
		pid_t first = SPAWN(count_up(c)), second = SPAWN(count_up(c));
		count_up(c);
		EQUAL(wait_for(first) + wait_for(second), 0);
		EQUAL(c->count, 600);
	}
}

static void die_holding(struct counted *c)
{
	EQUAL(pthread_mutex_lock(&c->lock), 0);
	c->count = 1;
	while (!(*(volatile uint32_t *)&c->lock & FUTEX_WAITERS))
		usleep(1000);
	raise(SIGKILL);
}

TEST(a_waiter_learns_that_the_owner_died)
{
	for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
		struct counted *c = shared_lock(protocol);
		SPAWN(die_holding(c));
		while (!*(volatile long *)&c->count)
			usleep(1000);
		EQUAL(pthread_mutex_lock(&c->lock), EOWNERDEAD);
	}
	void *head;
	size_t size;
	OK(syscall(SYS_get_robust_list, 0, &head, &size));
	CHECK(head && size == sizeof(struct robust_list_head));
	FAILS(syscall(SYS_set_robust_list, head, 1), EINVAL);
}

TEST(a_requeued_waiter_returns_holding_the_lock)
{
	uint32_t *word = shared_page(), *lock = word + 1;
	pid_t child = SPAWN(OK(futex(word, FUTEX_WAIT_REQUEUE_PI, 0, 0, lock, 0));
			    EQUAL(*lock & FUTEX_TID_MASK, gettid());
			    FAILS(futex(lock, FUTEX_TRYLOCK_PI, 0, 0, NULL, 0), EDEADLK));
	while (!OK(futex(word, FUTEX_CMP_REQUEUE_PI, 1, 0, lock, 0)))
		usleep(1000);
	EQUAL(wait_for(child), 0);
	FAILS(futex(lock, FUTEX_UNLOCK_PI, 0, 0, NULL, 0), EPERM);
}
