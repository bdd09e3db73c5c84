/* Random calls with wild arguments, from many threads. The guest may die; the sentry may not.
 * HOSTILE_SEED and HOSTILE_ROUNDS choose another run, or a longer one. */
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "tests/guest/harness.h"

enum { THREADS = 3, CALLS = 1500, CALL_NUMBERS = 470, WORDS = 1024, FDS = 24, ROUND_US = 150000 };

#define PICK(array) ((array)[below(sizeof(array) / sizeof *(array))])

static _Thread_local uint64_t state;
static uint64_t words[WORDS];

static uint64_t below(uint64_t limit)
{
	state = state * 6364136223846793005UL + 1442695040888963407UL;
	return (state >> 33) % limit;
}

static uint64_t wild_value(void)
{
	static const char *const names[] = { "",
					     ".",
					     "a",
					     "d",
					     "d/a",
					     "d/..",
					     "l",
					     "/proc/1",
					     "/dev/ptmx",
					     "/dev/zero",
					     "/proc/self/fd/4",
					     "/proc/self/mem",
					     "f",
					     "tmpfs",
					     "user.a",
					     "/proc/self",
					     "proc",
					     "/proc/self/ns/mnt" };
	static const uint64_t edges[] = { -1,	     -100,	4095,	   4096,     65536,
					  INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN };
	switch (below(12)) {
	case 0:
	case 1:
	case 2:
		return 0;
	case 3:
		return below(4);
	case 4:
	case 5:
		return below(FDS);
	case 6:
		return (uintptr_t)PICK(names);
	case 7:
	case 8:
		return (uintptr_t)&words[below(WORDS / 2)];
	case 9:
		return 1UL << below(32) | below(2) << below(12);
	case 10:
		return below(2) ? below(130) : 0x5400 + below(0x40);
	default:
		return PICK(edges);
	}
}

/* These would only end the round early, or leave it unbounded. */
static bool spared(long number)
{
	static const long calls[] = { SYS_exit, SYS_exit_group, SYS_rt_sigreturn, SYS_clone,	 SYS_clone3,
				      SYS_fork, SYS_vfork,	SYS_setrlimit,	  SYS_prlimit64, SYS_pause,
				      335 };
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		if (calls[i] == number)
			return true;
	return false;
}

static void *storm(void *seed)
{
	state = (uintptr_t)seed;
	for (int i = 0; i < CALLS; i++) {
		long number = (long)below(CALL_NUMBERS), args[6];
		for (int n = 0; n < 6; n++)
			args[n] = (long)wild_value();
		for (int n = 0; n < 8; n++)
			words[below(WORDS / 2)] = below(2) ? wild_value() : below(4) << 32 | below(12);
		if (!spared(number))
			syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	}
	return NULL;
}

static void furnish(void)
{
	int ends[2];
	close_range(0, ~0U, 0);
	mkdir("d", 0777);
	mkfifo("f", 0666);
	(void)!symlink("d/a", "l");
	open("a", O_CREAT | O_RDWR, 0777);
	open("d", O_RDONLY);
	open("/dev/ptmx", O_RDWR | O_NONBLOCK);
	(void)!pipe2(ends, O_NONBLOCK);
	socketpair(AF_UNIX, SOCK_NONBLOCK | (below(2) ? SOCK_STREAM : SOCK_DGRAM), 0, ends);
	socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, 0);
	epoll_create1(0);
	eventfd(0, EFD_NONBLOCK);
	inotify_init1(IN_NONBLOCK);
	memfd_create("m", MFD_ALLOW_SEALING);
	syscall(SYS_pidfd_open, getpid(), 0);
	syscall(SYS_timerfd_create, 0, O_NONBLOCK);
	syscall(SYS_fsopen, "tmpfs", 0);
}

static void wake(int signo)
{
}

/* It is process 1 of a namespace, so that its signals reach nobody else. */
static void run_round(uint64_t seed)
{
	pthread_t threads[THREADS];
	state = seed;
	setsid();
	setrlimit(RLIMIT_AS, &(struct rlimit){ 1 << 29, 1 << 29 });
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1 << 24, 1 << 24 });
	furnish();
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = wake }, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, storm, (void *)(seed * THREADS + i));
	for (int waited = 0; waited < ROUND_US; waited += 1000) {
		usleep(1000);
		for (int i = 0; i < THREADS; i++)
			pthread_kill(threads[i], SIGUSR1);
	}
}

static void supervise_round(uint64_t seed)
{
	OK(unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET));
	pid_t child = SPAWN(run_round(seed));
	usleep(ROUND_US);
	OK(kill(child, SIGKILL));
	wait_for(child);
}

static long setting(const char *name, long otherwise)
{
	return getenv(name) ? strtol(getenv(name), NULL, 10) : otherwise;
}

TEST_NEEDING(the_sentry_outlives_wild_calls, NEEDS_ROOT | NEEDS_SANDBOX)
{
	long first = setting("HOSTILE_SEED", 1), rounds = setting("HOSTILE_ROUNDS", 12);
	for (long seed = first; seed < first + rounds; seed++)
		EQUAL(wait_for(SPAWN(supervise_round(seed))), 0);
}
