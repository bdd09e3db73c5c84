/* Calls behave the same once a process has made many, and the kernel has begun to take shortcuts. */
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "tests/guest/harness.h"

#define PAGE 4096L

static void warm_up(void)
{
	for (int i = 0; i < 2000; i++)
		getppid();
}

/* A page that nothing follows. */
static char *lone_page(void)
{
	char *map =
		(char *)OK(mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	OK(mprotect(map + PAGE, PAGE, PROT_NONE));
	return map;
}

TEST(bad_pointers_are_still_efault)
{
	struct stat status;
	char *page = lone_page();
	int fd = OK(open("file", O_CREAT | O_RDWR, 0600));
	warm_up();
	FAILS(write(fd, bad_address, 10), EFAULT);
	FAILS(stat(bad_address, &status), EFAULT);
	FAILS(stat(".", bad_address), EFAULT);
	FAILS(stat(".", (void *)(page + PAGE - 8)), EFAULT);
	FAILS(stat(memset(page + PAGE - 4, 'x', 4), &status), EFAULT);
	OK(stat(memcpy(page + PAGE - 5, "file", 5), &status));
}

TEST(every_size_arrives_whole)
{
	static char out[20000], in[sizeof out];
	int ends[2];
	OK(pipe(ends));
	warm_up();
	for (size_t size = 1; size < sizeof out; size += 1 + size / 20) {
		memset(out, (int)size, size);
		in[size] = 'x';
		EQUAL(write(ends[1], out, size), size);
		EQUAL(read(ends[0], in, sizeof in), size);
		CHECK(!memcmp(in, out, size) && in[size] == 'x');
	}
}

static volatile sig_atomic_t ticks;

static void tick(int signo)
{
	int saved = errno;
	struct stat status;
	ticks += !stat(".", &status);
	errno = saved;
}

static void *echo(void *fds)
{
	for (long value; read(((int *)fds)[0], &value, sizeof value) > 0;)
		OK(write(((int *)fds)[1], &value, sizeof value));
	return NULL;
}

TEST(blocking_calls_lose_nothing_under_a_storm_of_signals)
{
	int there[2], back[2];
	pthread_t thread;
	OK(pipe(there));
	OK(pipe(back));
	EQUAL(pthread_create(&thread, NULL, echo, (int[]){ there[0], back[1] }), 0);
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick, .sa_flags = SA_RESTART }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 300 }, { 0, 300 } }, NULL));
	for (long sent = 0, got; sent < 3000 || ticks < 200; sent++) {
		EQUAL(write(there[1], &sent, sizeof sent), sizeof sent);
		EQUAL(read(back[0], &got, sizeof got), sizeof got);
		EQUAL(got, sent);
	}
	close(there[1]);
	EQUAL(pthread_join(thread, NULL), 0);
}

TEST(fork_gets_through_a_storm_of_signals)
{
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick, .sa_flags = SA_RESTART }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL));
	for (int i = 0; i < 20; i++)
		EQUAL(wait_for(SPAWN(_exit(i))), i);
}

TEST(a_vfork_parent_outlives_a_child_that_is_killed_in_a_call)
{
	warm_up();
	pid_t child = vfork();
	if (!child) {
		ualarm(5000, 0);
		_exit(poll(NULL, 0, -1));
	}
	EQUAL(wait_for(child), 128 + SIGALRM);
}

static void note_cleanup(void *flag)
{
	*(bool *)flag = true;
}

static void *call_for_ever(void *flag)
{
	char byte;
	pthread_cleanup_push(note_cleanup, flag);
	int fd = OK(open("/dev/zero", O_RDONLY));
	while (read(fd, &byte, 1) == 1)
		;
	pthread_cleanup_pop(false);
	return NULL;
}

TEST(a_busy_thread_can_be_cancelled)
{
	warm_up();
	for (int round = 0; round < 50; round++) {
		pthread_t thread;
		bool cleaned = false;
		EQUAL(pthread_create(&thread, NULL, call_for_ever, &cleaned), 0);
		usleep(500);
		EQUAL(pthread_cancel(thread), 0);
		EQUAL(pthread_join(thread, NULL), 0);
		CHECK(cleaned);
	}
}
