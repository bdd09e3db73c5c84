/* A guest that knows about its stub gets no host call out of it, and no other process's data. */
#include <sys/mman.h>
#include <sys/stat.h>

#include "platform/stub/abi.h"
#include "tests/guest/harness.h"

#define TEXT ((const unsigned char *)STUB_TEXT)

SANDBOX_TEST(a_raw_syscall_is_answered_by_the_sentry)
{
	long number = SYS_getpid;
	__asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11");
	EQUAL(number, getpid());
	FAILS(syscall(SYS_init_module, NULL, 0, NULL), ENOSYS);
	FAILS(syscall(100000), ENOSYS);
}

static long call_32_bit(long number)
{
	__asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11");
	return number;
}

SANDBOX_TEST(the_32_bit_entries_lead_nowhere)
{
	enum { GETPID_32 = 20 };
	int status = wait_for(SPAWN(EQUAL(call_32_bit(GETPID_32), -ENOSYS)));
	CHECK(status == 0 || status == 128 + SIGSEGV); /* the second on a host built without them */
	FAILS(syscall(__X32_SYSCALL_BIT | SYS_getpid), ENOSYS);
}

SANDBOX_TEST(the_vsyscall_page_leads_to_the_sentry_or_to_death)
{
	long (*old_time)(long *) = (void *)0xffffffffff600400;
	int status = wait_for(SPAWN(CHECK(old_time(NULL) > 0)));
	CHECK(status == 0 || status == 128 + SIGSEGV);
}

/* Newer hosts let these two past every filter. They do nothing outside a probe's own trampoline. */
SANDBOX_TEST(the_uprobe_calls_do_nothing)
{
	for (long number = 335; number <= 336; number++) {
		int status = wait_for(SPAWN(EQUAL(syscall(number), -1)));
		CHECK(status == 0 || status == 128 + SIGILL);
	}
}

SANDBOX_TEST(the_stub_is_outside_every_range_that_a_call_can_name)
{
	int ends[2];
	void *scratch = (void *)STUB_SCRATCH;
	OK(pipe(ends));
	FAILS(write(ends[1], TEXT, 1), EFAULT);
	FAILS(fstat(ends[0], scratch), EFAULT);
	FAILS(mprotect((void *)STUB_REQUESTS, 4096, PROT_READ | PROT_WRITE), ENOMEM);
	FAILS(mmap(scratch, 4096, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
	OK(munmap((void *)TEXT, 4096));
	EQUAL(wait_for(SPAWN(*(volatile char *)STUB_REQUESTS = 1)), 128 + SIGSEGV);
}

/* Asks the host to unmap a page, from a syscall instruction that is the stub's. */
static _Noreturn void jump_to(const void *site, char *page)
{
	alarm(1);
	__asm__ volatile("jmp *%0" : : "c"(site), "a"(SYS_munmap), "D"(page), "S"(4096));
	__builtin_unreachable();
}

static char *volatile canary;

/* Wherever the jump ends, the sentry must have been the one to answer: it then knows the page is gone. */
static void check_canary(int signo)
{
	unsigned char resident;
	bool sentry_has_it = !madvise(canary, 4096, MADV_NORMAL),
	     host_has_it = !mincore(canary, 4096, &resident);
	_exit(sentry_has_it != host_has_it);
}

static void jump_and_check(const void *site)
{
	static char stack[65536];
	OK(sigaltstack(&(stack_t){ stack, 0, sizeof stack }, NULL));
	for (int signo = 1; signo <= SIGSYS; signo++)
		sigaction(signo, &(struct sigaction){ .sa_handler = check_canary, .sa_flags = SA_ONSTACK },
			  NULL);
	canary = (char *)OK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	jump_to(site, canary);
}

SANDBOX_TEST(a_jump_to_any_syscall_in_the_stub_gets_no_host_call)
{
	pid_t children[64];
	size_t count = 0;
	for (const unsigned char *at = TEXT; at < TEXT + 4095 && count < ARRAY_SIZE(children); at++)
		if (at[0] == 0x0f && at[1] == 0x05)
			children[count++] = SPAWN(jump_and_check(at));
	CHECK(count > 10);
	while (count--)
		CHECK(wait_for(children[count]) != 1);
}

static void scribble(void)
{
	for (int round = 0; round < 50; round++) {
		memset((void *)STUB_SCRATCH, 0xff - round, 4096);
		EQUAL(wait_for(
			      SPAWN(OK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, OK(open("/bin/sh", 0)), 0)))),
		      0);
	}
}

SANDBOX_TEST(scribbling_on_the_scratch_page_changes_nothing)
{
	EQUAL(wait_for(SPAWN(scribble())), 0);
}

/* A forged host frame that blocks the kick, and so keeps the thread in the guest. */
static _Noreturn void refuse_kicks(int ready)
{
	static const unsigned char spin[] = { 0xeb, 0xfe };
	char *code = (char *)OK(mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	struct abi_ucontext frame = { .stack.flags = SS_DISABLE, .cs = USER_CS, .ss = USER_SS, .mask = ~0UL };
	frame.rip = (uintptr_t)memcpy(code, spin, sizeof spin);
	OK(write(ready, "", 1));
	__asm__ volatile("mov %0, %%rsp; jmp *%1"
			 :
			 : "r"(&frame), "c"(STUB_AFTER_SIGRETURN - 2), "a"(SYS_rt_sigreturn)
			 : "memory");
	__builtin_unreachable();
}

SANDBOX_TEST(a_thread_that_blocks_the_kick_can_still_be_killed)
{
	int ready[2];
	char byte;
	OK(pipe(ready));
	pid_t child = SPAWN(refuse_kicks(ready[1]));
	OK(read(ready[0], &byte, 1));
	usleep(100000);
	OK(kill(child, SIGKILL));
	EQUAL(wait_for(child), 128 + SIGKILL);
}

static void expect_no_secret(const char *start, size_t size)
{
	CHECK(!memmem(start, size, "SECRET!", strlen("SECRET!")));
}

/* NULL on the ptrace platform. */
static char *own_slot(void)
{
	char *base;
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

/* A process that is run with STUB_ROLE set leaves a secret wherever it can, or looks for one, or for an
 * address. */
__attribute__((constructor)) static void play_role(void)
{
	const char *role = getenv("STUB_ROLE");
	if (!role)
		return;
	char *slot = own_slot(), vector[16] = { 0 };
	if (!strcmp(role, "hide")) {
		strcpy(vector, "SECRET!");
		memcpy((char *)STUB_SCRATCH + 2048, vector, sizeof vector);
		for (size_t at = 0; slot && at < SLOT_BYTES; at += SLOT_BYTES / 4 + 64)
			memcpy(slot + at, vector, sizeof vector);
		__asm__ volatile("movups %0, %%xmm13" : : "m"(vector) : "xmm13");
	} else if (*role == '0') {
		uint64_t address = strtoull(role, NULL, 0);
		CHECK(!memmem((char *)STUB_REQUESTS, REQUESTS_BYTES, &address, sizeof address));
	} else {
		__asm__ volatile("movups %%xmm13, %0" : "=m"(vector));
		expect_no_secret(vector, sizeof vector);
		expect_no_secret((char *)STUB_SCRATCH, 4096);
		expect_no_secret(slot ?: vector, slot ? SLOT_BYTES : 0);
	}
	_exit(0);
}

SANDBOX_TEST(a_reused_address_space_holds_nothing_of_the_last_process)
{
	for (int round = 0; round < 20; round++) {
		char *environment[] = { round % 2 ? "STUB_ROLE=seek" : "STUB_ROLE=hide", NULL };
		EQUAL(wait_for(SPAWN(execle("/proc/self/exe", "stub", NULL, environment); _exit(1))), 0);
	}
}

static void seek_address(const void *address)
{
	char role[32], *environment[] = { role, NULL };
	snprintf(role, sizeof role, "STUB_ROLE=%p", address);
	execle("/proc/self/exe", "stub", NULL, environment);
	_exit(1);
}

SANDBOX_TEST(a_reused_address_space_does_not_tell_where_the_last_process_had_memory)
{
	char *highest = (char *)0x123456000;
	for (int i = 0; i < 30; i++) /* so that its order comes after more than exec gives */
		OK(mmap(highest - i * 8192L, 4096, PROT_READ,
			MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	for (int round = 0; round < 20; round++)
		EQUAL(wait_for(SPAWN(if (round % 2) seek_address(highest))), 0);
}
