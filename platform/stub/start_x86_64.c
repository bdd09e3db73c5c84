/* Sets up the first stub, and defines the seccomp filters and message headers of every stub. This code has no
 * libc, and runs once: other stubs are forks. */
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "platform/stub/abi.h"

/* In x86_64.S. */
long stub_syscall(long number, long a, long b, long c, long d, long e, long f);
_Noreturn void stub_become_spawner(uint64_t stack_bottom, uint64_t stack_size);
void stub_trapped(void);

_Noreturn void stub_start(const uint64_t *stack);

#define SCRATCH_AT(member) ((void *)(STUB_SCRATCH + offsetof(struct scratch, member)))

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_HIGH(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, count)
#define SKIP_IF(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), count, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define REQUIRE(value) SKIP_IF(value, 1), RETURN(TRAP)
#define PROGRAM(code)                                          \
	{                                                      \
		ARRAY_SIZE(code), (struct sock_filter *)(code) \
	}

/* What no thread of a stub can get past. */
#define STUB_CALL(name, why) SKIP_UNLESS(__NR_##name, 1), RETURN(ALLOW),
#define STUB_CALL_WITH(name, why, ...)                                                                  \
	SKIP_UNLESS(__NR_##name, ARRAY_SIZE(((struct sock_filter[]){ __VA_ARGS__ })) + 1), __VA_ARGS__, \
		RETURN(ALLOW),
#define IS(index, value) LOAD(args[index]), REQUIRE(value)
#define EITHER(index, a, b) LOAD(args[index]), SKIP_IF(a, 2), REQUIRE(b)
#define WITHIN(index, bits) \
	LOAD(args[index]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~(uint32_t)(bits)), REQUIRE(0)
static const struct sock_filter stub_code[] = {
	LOAD(arch),
	REQUIRE(AUDIT_ARCH_X86_64),
	LOAD(nr),
#include "hostfilter/stub_calls.def"
	RETURN(TRAP),
};
static const struct sock_fprog stub_filter = PROGRAM(stub_code);

static const struct sock_filter mapper_code[] = {
	LOAD(nr),
	SKIP_UNLESS(DOORBELL_CALL, 1),
	RETURN(USER_NOTIF),
	RETURN(ALLOW),
};
const struct sock_fprog mapper_filter = PROGRAM(mapper_code);

/* The call with which a new thread wakes the spawner. */
#define ALLOW_ONLY_READY                                                                           \
	LOAD(instruction_pointer), REQUIRE(STUB_AFTER_READY), LOAD(nr), REQUIRE(__NR_futex),       \
		LOAD_HIGH(args[0]), REQUIRE(STUB_BASE >> 32), LOAD(args[0]),                       \
		REQUIRE(STUB_SCRATCH + SCRATCH_READY), LOAD(args[1]), REQUIRE(FUTEX_WAKE_PRIVATE), \
		LOAD(args[2]), REQUIRE(1), RETURN(ALLOW)

/* A guest thread's: three calls, each from one place in the stub. The guest may jump there, so the one
 * that takes arguments has them pinned. */
static const struct sock_filter guest_code[] = {
	LOAD_HIGH(instruction_pointer),
	REQUIRE(STUB_BASE >> 32),
	LOAD(instruction_pointer),

	SKIP_UNLESS(STUB_AFTER_DOORBELL, 4),
	LOAD(nr),
	REQUIRE(DOORBELL_CALL),
	RETURN(USER_NOTIF),

	SKIP_UNLESS(STUB_AFTER_SIGRETURN, 4),
	LOAD(nr),
	REQUIRE(__NR_rt_sigreturn),
	RETURN(ALLOW),

	ALLOW_ONLY_READY,
};
const struct sock_fprog guest_filter = PROGRAM(guest_code);

/* The host consults it only while the thread has no tracer, and for the vsyscall page. */
static const struct sock_filter tracee_code[] = {
	LOAD(nr),
	SKIP_UNLESS(__NR_pause, 1),
	RETURN(ALLOW),
	ALLOW_ONLY_READY,
};
const struct sock_fprog tracee_filter = PROGRAM(tracee_code);

/* Messages to the sentry. They are constants, so a hand-over rests on nothing that the guest can write. */
static const struct iovec reply = { SCRATCH_AT(reply), sizeof(struct stub_reply) };
static const struct iovec failure = { SCRATCH_AT(reply), FAILURE_MESSAGE_BYTES };
static const struct {
	size_t size;
	int level, type, fd;
} handover = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, FD_HANDOVER };

const struct msghdr reply_message = { .msg_iov = (struct iovec *)&reply, .msg_iovlen = 1 };
const struct msghdr failure_message = { .msg_iov = (struct iovec *)&failure, .msg_iovlen = 1 };
const struct msghdr handover_message = { .msg_iov = (struct iovec *)&reply,
					 .msg_iovlen = 1,
					 .msg_control = (void *)&handover,
					 .msg_controllen = sizeof handover };
const struct timespec ready_timeout = { .tv_nsec = 10000000 };

static long call(long number, long a, long b, long c, long d, long e, long f)
{
	long result = stub_syscall(number, a, b, c, d, e, f);
	if (result < 0)
		__builtin_trap(); /* the sentry sees the socket close */
	return result;
}

static uint64_t auxiliary_value(const uint64_t *stack, uint64_t type)
{
	const uint64_t *word = stack + stack[0] + 2; /* past argc and argv */
	while (*word++)
		;
	for (; word[0] != AT_NULL; word += 2)
		if (word[0] == type)
			return word[1];
	return 0;
}

static void catch_traps(void)
{
	enum { RESTORER = 0x04000000 };
	static const int signals[] = { SIGSYS, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, KICK_SIGNAL };
	static const struct {
		void (*handler)(void);
		uint64_t flags;
		const void *restorer;
		uint64_t mask;
	} action = { stub_trapped, SA_SIGINFO | SA_ONSTACK | SA_RESTART | RESTORER, NULL, UINT64_MAX };

	call(__NR_rt_sigprocmask, SIG_SETMASK, (long)&action.mask, 0, sizeof action.mask, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		call(__NR_rt_sigaction, signals[i], (long)&action, 0, sizeof action.mask, 0, 0);
}

/* The host moves one of its own mappings only whole, which tells how many pages that has. It starts at `from`
 * or, if `ends`, ends there. Returns the count, or 0. */
static long move_special_mapping(uint64_t from, uint64_t to, bool ends)
{
	enum { PAGES_MAX = 32 };
	long result = -EINVAL;
	for (long pages = 1; pages <= PAGES_MAX && result == -EINVAL; pages++) {
		long size = pages * PAGE_BYTES, back = ends ? size : 0;
		result = stub_syscall(__NR_mremap, from - back, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
				      to - back, 0);
		if (result > 0)
			return pages;
	}
	return 0;
}

/* Moves the vDSO, and the mappings of its data just below it, to where every stub has them. Returns a byte
 * for the pages of each, the vDSO's lowest; or 0 if the host has sealed them. */
static uint64_t move_vdso(uint64_t vdso, uint64_t stack_end)
{
	uint64_t pieces = vdso ? move_special_mapping(vdso, STUB_VDSO, false) : 0, below = 0;
	for (int shift = 8; pieces >> (shift - 8) && shift < 64 && vdso - below != stack_end; shift += 8) {
		uint64_t pages = move_special_mapping(vdso - below, STUB_VDSO - below, true);
		pieces |= pages << shift;
		below += pages * PAGE_BYTES;
	}
	return pieces;
}

void stub_start(const uint64_t *stack)
{
	call(__NR_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0, 0);
	call(__NR_prctl, PR_SET_NAME, (long)"sentry-stub", 0, 0, 0, 0);
	catch_traps();
	call(__NR_mmap, STUB_REQUESTS, REQUESTS_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, FD_ARENA, 0);
	call(__NR_mmap, STUB_SHARED, STUB_SHARED_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, FD_ARENA,
	     SLOT_BYTES);
	call(__NR_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0);
	call(__NR_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, (long)&stub_filter, 0, 0,
	     0);

	/* The program's name is the last thing on a new stack. */
	uint64_t vdso = auxiliary_value(stack, AT_SYSINFO_EHDR),
		 end = page_up(auxiliary_value(stack, AT_EXECFN) + 1);
	uint64_t pieces = move_vdso(vdso, end);
	*(volatile int64_t *)SCRATCH_AT(reply.value) = (int64_t)(pieces ? STUB_VDSO : vdso);
	*(volatile int64_t *)SCRATCH_AT(reply.pid) = (int64_t)pieces;
	call(__NR_sendmsg, FD_SOCKET, (long)&reply_message, MSG_NOSIGNAL, 0, 0, 0);

	/* Within 1 MiB below a new stack nothing else is mapped. */
	uint64_t bottom = page_down(stack) - (1 << 20);
	stub_become_spawner(bottom, end - bottom);
}
