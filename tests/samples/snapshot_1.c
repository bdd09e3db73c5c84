/* The guest of snapshot_1.gz. It sets up many kinds of state, is saved when it reads its input, and then
 * prints what it finds. It has no libc, so the sample holds no code but this. snapshot_1.py makes the sample.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

static long call(long number, const long args[6])
{
	register long fourth __asm__("r10") = args[3], fifth __asm__("r8") = args[4],
			     sixth __asm__("r9") = args[5];
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(fourth), "r"(fifth), "r"(sixth)
			 : "rcx", "r11", "memory");
	return number;
}

#define CALL(name, ...) call(SYS_##name, (long[6]){ __VA_ARGS__ })
#define PUT(fd, text) CALL(write, fd, (long)(text), sizeof(text) - 1)
#define SAY_IF(condition, text) ((condition) ? PUT(1, text "\n") : 0)

static void pass_on(long fd)
{
	char bytes[64];
	CALL(write, 1, (long)bytes, CALL(read, fd, (long)bytes, sizeof bytes));
}

static long make_file(void)
{
	long file = CALL(open, (long)"/tmp/file", O_RDWR | O_CREAT, 0600);
	PUT(file, "--file\n");
	CALL(lseek, file, 2, SEEK_SET);
	CALL(flock, file, LOCK_EX);
	return file;
}

/* Returns a listener, with a connection that waits to be accepted. */
static long make_connection(void)
{
	struct sockaddr_in address = { AF_INET, 0x401f, { 0x0100007f } }; /* 127.0.0.1:8000 */
	long listener = CALL(socket, AF_INET, SOCK_STREAM), client = CALL(socket, AF_INET, SOCK_STREAM);
	CALL(bind, listener, (long)&address, sizeof address);
	CALL(listen, listener, 1);
	CALL(connect, client, (long)&address, sizeof address);
	PUT(client, "tcp\n");
	return listener;
}

static long make_terminal(void)
{
	long master = CALL(open, (long)"/dev/ptmx", O_RDWR | O_NOCTTY);
	CALL(ioctl, master, TIOCSPTLCK, (long)&(int){ 0 });
	long slave = CALL(ioctl, master, TIOCGPTPEER, O_RDWR | O_NOCTTY);
	PUT(master, "terminal\n");
	return slave;
}

static void refuse_getppid(void)
{
	struct sock_filter rules[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
				       BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 0, 1),
				       BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 99),
				       BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
	struct sock_fprog program = { sizeof rules / sizeof *rules, rules };
	CALL(prctl, PR_SET_NO_NEW_PRIVS, 1);
	CALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program);
}

_Noreturn void start(void);

void start(void)
{
	int *shared = (int *)CALL(mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	long child = CALL(fork, 0);
	if (!child) {
		while (!__atomic_load_n(shared, __ATOMIC_SEQ_CST))
			CALL(futex, (long)shared, FUTEX_WAIT, 0);
		CALL(exit, *shared);
	}
	long watcher = CALL(inotify_init1, 0);
	CALL(inotify_add_watch, watcher, (long)"/tmp", IN_CREATE);
	long file = make_file(), listener = make_connection(), terminal = make_terminal();
	int ends[2] = { 0 }, pair[2] = { 0 };
	CALL(pipe, (long)ends);
	PUT(ends[1], "pipe\n");
	CALL(socketpair, AF_UNIX, SOCK_DGRAM, 0, (long)pair);
	PUT(pair[1], "unix\n");
	long counter = CALL(eventfd2, 42), poller = CALL(epoll_create1, 0);
	struct epoll_event event = { EPOLLIN, { .u64 = 17 } };
	CALL(epoll_ctl, poller, EPOLL_CTL_ADD, counter, (long)&event);
	long timer = CALL(timerfd_create, CLOCK_MONOTONIC), queue = CALL(msgget, IPC_PRIVATE, 0600);
	struct itimerspec interval = { { 1000 }, { 1000 } };
	CALL(timerfd_settime, timer, 0, (long)&interval);
	long message[2] = { 5, 6 }, mask = 1L << (SIGUSR1 - 1), value = 0;
	CALL(msgsnd, queue, (long)message, sizeof(long));
	CALL(rt_sigprocmask, SIG_BLOCK, (long)&mask, 0, sizeof mask);
	CALL(kill, CALL(getpid, 0), SIGUSR1);
	refuse_getppid();

	pass_on(0);

	pass_on(file);
	pass_on(ends[0]);
	pass_on(pair[0]);
	pass_on(CALL(accept, listener));
	pass_on(terminal);
	SAY_IF(CALL(flock, CALL(open, (long)"/tmp/file"), LOCK_SH | LOCK_NB) < 0, "lock");
	SAY_IF(CALL(read, watcher, (long)&(char[64]){ 0 }, 64) > 0, "inotify");
	event.data.u64 = 0;
	SAY_IF(CALL(epoll_wait, poller, (long)&event, 1) == 1 && event.data.u64 == 17, "epoll");
	SAY_IF(CALL(read, counter, (long)&value, sizeof value) > 0 && value == 42, "eventfd");
	interval.it_interval.tv_sec = 0;
	SAY_IF(!CALL(timerfd_gettime, timer, (long)&interval) && interval.it_interval.tv_sec == 1000,
	       "timerfd");
	message[1] = 0;
	SAY_IF(CALL(msgrcv, queue, (long)message, sizeof(long), 5) > 0 && message[1] == 6, "ipc");
	SAY_IF(CALL(rt_sigtimedwait, (long)&mask, 0, 0, sizeof mask) == SIGUSR1, "signal");
	SAY_IF(CALL(getppid, 0) == -99, "seccomp");
	__atomic_store_n(shared, 3, __ATOMIC_SEQ_CST);
	CALL(futex, (long)shared, FUTEX_WAKE, 1);
	int status = 0;
	SAY_IF(CALL(wait4, child, (long)&status) == child && status == 3 << 8, "child");
	for (;;)
		CALL(exit, 7);
}
