/* A guest that tampers with its calls while they run, with its signal frames, and with its stub. It finds the
 * stub's pages and instructions by looking. */
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "platform/stub/cache.h"
#include "tests/guest/rounds.h"

enum { PAGE = 4096, PAGES_PROBED = 512, PAGES_MAX = 64, SITES_MAX = 128 };

static struct pages {
	unsigned char *at[PAGES_MAX];
	size_t count;
} readable, writable;

static const unsigned char *sites[SITES_MAX];
static size_t site_count;
static uint64_t guest_end;
static sigjmp_buf probe;

static void catch_all(void (*handler)(int, siginfo_t *, void *))
{
	const int signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGUSR1 };
	struct sigaction action = { .sa_sigaction = handler,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER };
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
}

static void abandon_probe(int signo, siginfo_t *info, void *context)
{
	siglongjmp(probe, 1);
}

static bool can_touch(void *page, bool writing)
{
	if (sigsetjmp(probe, 0))
		return false;
	if (writing)
		__asm__ volatile("lock orb $0, (%0)" : : "r"(page) : "memory");
	else
		(void)*(volatile char *)page;
	return true;
}

static void probe_from(uint64_t start, size_t count)
{
	for (unsigned char *page = (void *)start; count--; page += PAGE) {
		struct pages *kind = !can_touch(page, false) ? NULL
				     : can_touch(page, true) ? &writable
							     : &readable;
		if (kind && kind->count < PAGES_MAX)
			kind->at[kind->count++] = page;
	}
}

/* The slots begin where a mapping can no longer be had. */
static void find_guest_end(void)
{
	for (uint64_t step = 1UL << 46; step >= PAGE; step /= 2) {
		void *page = mmap((void *)(guest_end + step - PAGE), PAGE, PROT_NONE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
		if (page != MAP_FAILED)
			munmap(page, PAGE);
		if (page != MAP_FAILED || errno == EEXIST)
			guest_end += step;
	}
}

static void find_stub(void)
{
	readable.count = writable.count = site_count = guest_end = 0;
	find_guest_end();
	catch_all(abandon_probe);
	probe_from(STUB_BASE, PAGES_MAX);
	probe_from(guest_end, PAGES_PROBED);
	for (size_t i = 0; i < readable.count; i++)
		for (const unsigned char *at = readable.at[i]; at < readable.at[i] + PAGE - 1; at++)
			if (at[0] == 0x0f && at[1] == 0x05 && site_count < SITES_MAX)
				sites[site_count++] = at;
	catch_all(NULL);
}

static void start_thread(void *(*run)(void *), void *argument)
{
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 18);
	pthread_create(&(pthread_t){ 0 }, &small, run, argument);
}

static uint64_t wild_word(void)
{
	const uint64_t choices[] = {
		0,
		below(8),
		below(512),
		below(1 << 16),
		-below(4096),
		below(1 << 30) << 34 ^ below(1 << 30) << 4,
		1UL << below(64),
		guest_end + below(1 << 18) - PAGE,
		STUB_BASE + below(12 * PAGE),
		site_count ? (uintptr_t)sites[below(site_count)] : 0,
		(uintptr_t)&writable + below(sizeof writable),
	};
	return PICK(choices);
}

/* Changes a byte or a word for a moment, or for good. */
static void spoil(void *start, size_t size, bool for_good)
{
	volatile uint64_t *word = (uint64_t *)start + below(size / sizeof *word);
	uint64_t old = *word;
	*word = below(2) ? wild_word() : old ^ (1 + below(255)) << 8 * below(8);
	for (volatile int wait = (int)below(200); wait; wait--)
		continue;
	if (!for_good)
		*word = old;
}

static void ignore(int signo, siginfo_t *info, void *context)
{
}

static void *nothing(void *unused)
{
	return NULL;
}

/* Every kind of traffic with the stub: traps, copies, requests, forks, threads, faults and kicks. */
static _Noreturn void *keep_busy(void *unused)
{
	for (int fd = open("/bin/sh", O_RDONLY);;) {
		char bytes[64];
		pthread_t thread;
		for (int i = 0; i < 100; i++)
			(void)!(pread(fd, bytes, sizeof bytes, 0) + stat("/", &(struct stat){ 0 }));
		munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0), PAGE);
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){ 0 });
		if (!pthread_create(&thread, NULL, nothing, NULL))
			pthread_join(thread, NULL);
		pid_t child = (pid_t)syscall(SYS_fork);
		if (!child)
			_exit(0);
		waitpid(child, NULL, 0);
	}
}

static void kick_often(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = ignore }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 700 }, { 0, 700 } }, NULL);
}

/* Arguments that are rewritten while the call runs. */

static struct arguments {
	char name[16], data[64];
	struct iovec pieces[2];
	struct msghdr message;
	struct {
		size_t size;
		int level, type, fds[2];
	} rights;
	struct sockaddr_storage address;
	socklen_t address_size;
	struct pollfd polled[2];
	struct timespec moment;
	struct epoll_event event;
	struct flock range;
	char *argv[3];
} * shared;

static void reset_arguments(void)
{
	*shared = (struct arguments){
		.name = "/proc/self/stat",
		.pieces = { { shared->data, 32 }, { shared->data + 32, 32 } },
		.message = { NULL, 0, shared->pieces, 2, &shared->rights, sizeof shared->rights },
		.rights = { sizeof shared->rights, SOL_SOCKET, SCM_RIGHTS, { 0, 1 } },
		.address = { AF_UNIX },
		.address_size = 16,
		.polled = { { 0, POLLOUT }, { 1, POLLIN } },
		.argv = { shared->name, shared->data },
	};
}

static _Noreturn void *use_arguments(void *unused)
{
	struct arguments *a = shared;
	for (int epoll = epoll_create1(0), file = memfd_create("m", 0);; reset_arguments()) {
		close(open(a->name, O_RDONLY));
		sendmsg(0, &a->message, 0);
		if (recvmsg(1, &a->message, 0) >= 0)
			close_range(32, ~0U, 0);
		(void)!(writev(0, a->pieces, 2) + readv(1, a->pieces, 2) + pwritev(file, a->pieces, 2, 0));
		process_vm_readv(getpid(), a->pieces, 1, a->pieces + 1, 1, 0);
		sendto(0, a->data, 1, 0, (void *)&a->address, a->address_size);
		getsockname(0, (void *)&a->address, &a->address_size);
		getsockopt(0, SOL_SOCKET, SO_PEERCRED, a->data, &a->address_size);
		syscall(SYS_ppoll, a->polled, 2, &a->moment, NULL, 8);
		epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &a->event);
		epoll_ctl(epoll, EPOLL_CTL_DEL, 0, &a->event);
		fcntl(file, F_OFD_SETLK, &a->range);
		execve("script", a->argv, a->argv); /* it fails only after it has read them */
	}
}

static void pass_over_fault(int signo, siginfo_t *info, void *context)
{
	mprotect(shared, PAGE, PROT_READ | PROT_WRITE);
}

static void rewrite_arguments(uint64_t seed)
{
	find_guest_end();
	socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, (int[2]){ 0 });
	shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	reset_arguments();
	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = pass_over_fault }, NULL);
	kick_often();
	start_thread(use_arguments, NULL);
	start_thread(use_arguments, NULL);
	for (;;)
		if (below(2000))
			spoil(shared, sizeof *shared, !below(500));
		else
			mprotect(shared, PAGE, below(2) ? PROT_NONE : PROT_READ);
}

HOSTILE_TEST(arguments_are_rewritten_while_calls_run)
{
	int script = OK(creat("script", 0755));
	dprintf(script, "#!/no/such/interpreter\n");
	OK(close(script));
	run_rounds(rewrite_arguments, 8);
}

/* The stub's memory. */

static void scribble(uint64_t seed)
{
	start_thread(keep_busy, NULL);
	start_thread(keep_busy, NULL);
	find_stub();
	kick_often();
	/* The start of a page is where its busiest words are. */
	for (bool for_good = below(2);; usleep(below(8) ? 0 : 100))
		for (int i = 0; i < 20; i++)
			spoil(writable.at[below(writable.count)], below(2) ? PAGE : 256, for_good);
}

HOSTILE_TEST(every_writable_page_of_the_stub_is_scribbled_on)
{
	find_stub();
	CHECK(writable.count >= 2); /* at least the scratch page, and this thread's slot */
	run_rounds(scribble, 40);
}

/* The log of the stub's cache, which the sentry replays. */

static struct stub_cache *own_cache(void)
{
	char *slot;
	for (int i = 0; i < 300; i++)
		getppid();
	__asm__ volatile("rdgsbase %0" : "=r"(slot));
	return slot ? (struct stub_cache *)(slot + SLOT_CACHE) : NULL;
}

static void *use_descriptors(void *unused)
{
	for (;;)
		close(dup((int)below(8)));
	return NULL;
}

static uint64_t some_value(void)
{
	return below(2) ? wild_word() : below(below(2) ? 4 : 1 << 19);
}

static void forge_logs(uint64_t seed)
{
	struct stub_cache *cache = own_cache();
	if (seed % 2)
		start_thread(use_descriptors, NULL);
	while (cache) {
		for (int i = 0; i < 3; i++) /* so that there are lent descriptors and spare files */
			close(open("/etc/passwd", O_RDONLY));
		close_range(8, ~0U, 0);
		open(below(2) ? "/bin/sh" : "/", O_RDONLY);
		if (below(2)) /* so that there are rights to log changes */
			open("own", O_RDWR | O_CREAT | O_TRUNC | (below(2) ? O_APPEND : 0), 0600);
		uint32_t count = below(LOG_ENTRIES);
		for (uint32_t i = 0; i < count; i++)
			cache->log[i] = (struct log_entry){ below(LOG_ROBUST_LIST + 2),
							    below(4) ? (int)below(10) : (int)wild_word(),
							    { some_value(), some_value(), some_value(),
							      some_value() } };
		cache->log_state = below(8) ? LOG_OPEN_BIT | count : wild_word();
		cache->steps_done = wild_word();
		cache->written_peak = wild_word();
		getppid();
	}
}

HOSTILE_TEST(the_log_is_forged)
{
	run_rounds(forge_logs, 16);
}

SANDBOX_TEST(a_forged_log_does_only_what_calls_could)
{
	struct stub_cache *cache = own_cache();
	int ends[2];
	if (!cache)
		test_skip("this platform has no fast path");
	OK(pipe(ends));
	const struct log_entry entries[] = {
		{ LOG_SIGACTION, SIGKILL, { (uintptr_t)SIG_IGN } },
		{ LOG_SIGMASK, 0, { UINT64_MAX } },
		{ LOG_CLOSE, ends[0] },
		{ LOG_OPEN, ends[1] },
		{ LOG_BRK, 0, { (uintptr_t)sbrk(0) + (1 << 30) } },
	};
	memcpy(cache->log, entries, sizeof entries);
	cache->log_state = LOG_OPEN_BIT | ARRAY_SIZE(entries);
	getppid();
	EQUAL(write(ends[1], "x", 1), 1);
	EQUAL(syscall(SYS_brk, 0), sbrk(0));
	EQUAL(wait_for(SPAWN(raise(SIGKILL))), 128 + SIGKILL);
}

SANDBOX_TEST(a_forged_log_changes_no_file_that_calls_could_not)
{
	struct stub_cache *cache = own_cache();
	struct stat st;
	if (!cache)
		test_skip("this platform has no fast path");
	OK(close(OK(creat("read only", 0600))));
	int reader = OK(open("read only", O_RDONLY)), writer = OK(creat("own", 0600));
	const struct log_entry entries[] = {
		{ LOG_WRITE, reader, { 0, 100 } },
		{ LOG_CHMOD, reader, { 0777 } },
		{ LOG_LOCK, reader, { F_WRLCK, 0, 1 } },
		{ LOG_WRITE, writer, { 1ULL << 40, 100 } },
		{ LOG_WRITE, writer, { 0, 1ULL << 30 } },
		{ LOG_SET_TIMES, writer, { 0, UINT64_MAX, 0, UINT64_MAX } },
	};
	memcpy(cache->log, entries, sizeof entries);
	cache->log_state = LOG_OPEN_BIT | ARRAY_SIZE(entries);
	getppid();
	OK(stat("read only", &st));
	EQUAL(st.st_size, 0);
	EQUAL(st.st_mode & 0777, 0600);
	struct flock range = { F_RDLCK };
	OK(fcntl(reader, F_OFD_GETLK, &range));
	EQUAL(range.l_type, F_UNLCK);
	OK(stat("own", &st));
	EQUAL(st.st_size, 0);
	CHECK(st.st_mtim.tv_nsec >= 0);
}

/* Frames, for the kernel's rt_sigreturn and for the host's. */

static _Noreturn void jump(const void *to, const void *stack, const uint64_t registers[7])
{
	__asm__ volatile(
		"mov %1, %%rsp; mov 8(%%rax), %%rdi; mov 16(%%rax), %%rsi; mov 24(%%rax), %%rdx;"
		"mov 32(%%rax), %%r10; mov 40(%%rax), %%r8; mov 48(%%rax), %%r9; mov (%%rax), %%rax; jmp *%2"
		:
		: "a"(registers), "b"(stack), "c"(to)
		: "memory");
	__builtin_unreachable();
}

static bool through_the_stub;

static void forge_frame(int signo, siginfo_t *info, void *context)
{
	enum { FPU_HEADERS_AT = 464, FPU_HEADERS_BYTES = 112 };
	struct abi_ucontext *frame = context;
	if (signo != SIGUSR1)
		siglongjmp(probe, 1);
	char *fpu = (char *)frame->fpu;
	for (uint64_t count = 1 + below(3); count; count--) {
		const uint16_t selectors[] = { 0, 0x10, 0x23, USER_SS, USER_CS, 0x7b, 0xffff };
		switch (below(5)) {
		case 0:
			*(below(2) ? &frame->cs : &frame->ss) = PICK(selectors);
			break;
		case 1:
			spoil(fpu + FPU_HEADERS_AT, FPU_HEADERS_BYTES, true);
			break;
		case 2:
			spoil(fpu, 32, true);
			break;
		default:
			spoil(frame, sizeof *frame, true);
		}
	}
	if (through_the_stub)
		jump(sites[below(site_count)], frame, (uint64_t[7]){ SYS_rt_sigreturn });
}

static void forge_frames(uint64_t seed)
{
	static char stack[1 << 18];
	through_the_stub = seed % 2;
	find_stub();
	catch_all(forge_frame);
	for (sigsetjmp(probe, 1);; raise(SIGUSR1))
		sigaltstack(&(stack_t){ stack, 0, sizeof stack }, NULL);
}

HOSTILE_TEST(signal_frames_are_forged)
{
	run_rounds(forge_frames, 24);
}

/* Jumps. */

static void jump_anywhere(uint64_t seed)
{
	find_stub();
	for (;;) {
		uint64_t registers[7];
		for (int i = 0; i < 7; i++)
			registers[i] = wild_word();
		const unsigned char *to = sites[below(site_count)] - below(2) * below(64);
		bool in_company = !below(4);
		pid_t child = fork();
		if (child) {
			usleep(2000);
			kill(child, SIGKILL);
			waitpid(-1, NULL, WNOHANG);
			continue;
		}
		if (in_company)
			start_thread(keep_busy, NULL);
		jump(to, (void *)wild_word(), registers);
	}
}

HOSTILE_TEST(the_stub_is_entered_anywhere_with_any_registers)
{
	run_rounds(jump_anywhere, 8);
}

static void *canary;
static volatile bool leapt;

static void *ask_to_unmap(void *site)
{
	static char stack[1 << 16];
	leapt = true;
	jump(site, stack + sizeof stack, (uint64_t[7]){ SYS_munmap, (uintptr_t)canary, PAGE });
}

static void rest_after_fault(int signo, siginfo_t *info, void *context)
{
	if (gettid() == getpid())
		abandon_probe(signo, info, context);
	for (;;)
		pause();
}

/* If the host had answered, the kernel would still believe in a page that cannot be touched. */
static void jump_to_site(uint64_t seed)
{
	const void *site = sites[seed % site_count];
	canary = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	catch_all(rest_after_fault);
	start_thread(ask_to_unmap, (void *)site);
	while (!leapt || can_touch(canary, false))
		usleep(1000);
	if (!msync(canary, PAGE, MS_ASYNC))
		round_fail("the host made a call from %p", site);
}

HOSTILE_TEST(no_syscall_instruction_in_the_stub_makes_a_host_call)
{
	find_stub();
	CHECK(site_count > 10 && site_count < SITES_MAX);
	run_rounds(jump_to_site, (long)site_count);
}
