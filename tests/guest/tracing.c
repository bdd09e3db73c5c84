/* ptrace and seccomp, inside the guest. */
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "tests/guest/harness.h"

#define EVENT(name) (SIGTRAP | PTRACE_EVENT_##name << 8)
#define SYSCALL_STOP (SIGTRAP | 0x80)

static int next_stop(pid_t pid)
{
	int status;
	EQUAL(waitpid(pid, &status, __WALL), pid);
	CHECK(WIFSTOPPED(status));
	return status >> 8;
}

static int resume(int request, pid_t pid)
{
	OK(ptrace(request, pid, 0, 0));
	return next_stop(pid);
}

static int finish(pid_t pid)
{
	OK(ptrace(PTRACE_CONT, pid, 0, 0));
	return wait_for(pid);
}

static struct user_regs_struct regs_of(pid_t pid)
{
	struct user_regs_struct regs;
	OK(ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &(struct iovec){ &regs, sizeof regs }));
	return regs;
}

/* A child that is stopped before the statements. */
#define TRACED(options, ...)                                                                              \
	({                                                                                                \
		pid_t pid =                                                                               \
			SPAWN(OK(ptrace(PTRACE_TRACEME, 0, 0, 0)); kill(getpid(), SIGSTOP); __VA_ARGS__); \
		EQUAL(next_stop(pid), SIGSTOP);                                                           \
		OK(ptrace(PTRACE_SETOPTIONS, pid, 0, options));                                           \
		pid;                                                                                      \
	})

TEST(a_tracer_sees_and_changes_calls)
{
	pid_t child = TRACED(PTRACE_O_TRACESYSGOOD, _exit(syscall(SYS_close, 99)));
	struct __ptrace_syscall_info info;
	EQUAL(resume(PTRACE_SYSCALL, child), SYSCALL_STOP);
	OK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info));
	CHECK(info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_close && info.entry.args[0] == 99);
	EQUAL(resume(PTRACE_SYSCALL, child), SYSCALL_STOP);
	EQUAL(regs_of(child).rax, -EBADF);
	OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user_regs_struct, rax), 12));
	EQUAL(finish(child), 12);
}

TEST(a_tracer_steps_up_to_a_call_and_answers_it)
{
	pid_t child = TRACED(PTRACE_O_TRACESYSGOOD, _exit(syscall(SYS_close, STDIN_FILENO)));
	int steps = 0, stop;
	while ((stop = resume(PTRACE_SYSEMU_SINGLESTEP, child)) == SIGTRAP)
		steps++;
	EQUAL(stop, SYSCALL_STOP);
	CHECK(steps > 1);
	EQUAL(regs_of(child).orig_rax, SYS_close);
	OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user_regs_struct, rax), 12));
	EQUAL(finish(child), 12);
}

static __attribute__((noinline)) void marked(void)
{
	__asm__ volatile("nop; nop");
}

TEST(a_breakpoint_stops_and_a_step_goes_on)
{
	pid_t child = TRACED(0, marked(); _exit(3));
	long word = ptrace(PTRACE_PEEKTEXT, child, marked, 0);
	OK(ptrace(PTRACE_POKETEXT, child, marked, (word & ~0xffL) | 0xcc));
	EQUAL(resume(PTRACE_CONT, child), SIGTRAP);
	struct user_regs_struct regs = regs_of(child);
	EQUAL(--regs.rip, marked);
	OK(ptrace(PTRACE_SETREGS, child, 0, &regs));
	OK(ptrace(PTRACE_POKETEXT, child, marked, word));
	EQUAL(resume(PTRACE_SINGLESTEP, child), SIGTRAP);
	CHECK(regs_of(child).rip - regs.rip - 1 < 4);
	EQUAL(finish(child), 3);
}

TEST(a_tracer_drops_or_replaces_signals)
{
	siginfo_t info;
	pid_t child = TRACED(0, raise(SIGTERM); raise(SIGWINCH));
	EQUAL(resume(PTRACE_CONT, child), SIGTERM);
	OK(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
	EQUAL(info.si_pid, child);
	EQUAL(resume(PTRACE_CONT, child), SIGWINCH);
	OK(ptrace(PTRACE_CONT, child, 0, SIGUSR1));
	EQUAL(wait_for(child), 128 + SIGUSR1);
}

static int run_false(void)
{
	return wait_for(SPAWN(execl("/bin/false", "false", NULL)));
}

TEST(a_tracer_follows_fork_exec_and_exit)
{
	long options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT, message;
	pid_t child = TRACED(options, _exit(run_false()));
	EQUAL(resume(PTRACE_CONT, child), EVENT(FORK));
	OK(ptrace(PTRACE_GETEVENTMSG, child, 0, &message));
	pid_t grandchild = (pid_t)message;
	OK(ptrace(PTRACE_DETACH, child, 0, 0));
	EQUAL(next_stop(grandchild), SIGSTOP);
	EQUAL(resume(PTRACE_CONT, grandchild), EVENT(EXEC));
	EQUAL(resume(PTRACE_CONT, grandchild), EVENT(EXIT));
	EQUAL(finish(grandchild), 1);
	EQUAL(wait_for(child), 1);
}

TEST(a_seized_tracee_is_interrupted_stopped_and_continued)
{
	pid_t child = SPAWN(for (;;) pause());
	FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
	OK(ptrace(PTRACE_SEIZE, child, 0, 0));
	FAILS(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
	EQUAL(resume(PTRACE_INTERRUPT, child), EVENT(STOP));
	OK(kill(child, SIGSTOP));
	EQUAL(resume(PTRACE_CONT, child), SIGSTOP);
	OK(ptrace(PTRACE_CONT, child, 0, SIGSTOP));
	EQUAL(next_stop(child), SIGSTOP | PTRACE_EVENT_STOP << 8);
	OK(ptrace(PTRACE_LISTEN, child, 0, 0));
	OK(kill(child, SIGCONT));
	EQUAL(next_stop(child), EVENT(STOP));
	OK(kill(child, SIGKILL));
	EQUAL(wait_for(child), 128 + SIGKILL);
}

static long filter_getppid(uint32_t verdict, int flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_STMT(BPF_ST, 3),
		BPF_STMT(BPF_LDX | BPF_MEM, 3),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 2 * SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){ 7, code });
}

static void exit_with_call(int signo, siginfo_t *info, void *context)
{
	_exit(info->si_syscall + info->si_errno);
}

TEST(the_strictest_filter_decides)
{
	OK(filter_getppid(SECCOMP_RET_ERRNO | EXDEV, 0));
	OK(filter_getppid(SECCOMP_RET_ALLOW, 0));
	EQUAL(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
	for (int i = 0; i < 200; i++)
		FAILS(syscall(SYS_getppid), EXDEV);
	OK(sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = exit_with_call, .sa_flags = SA_SIGINFO },
		     NULL));
	EQUAL(wait_for(SPAWN(filter_getppid(SECCOMP_RET_TRAP | 2, 0); getppid())), SYS_getppid + 2);
	EQUAL(wait_for(SPAWN(filter_getppid(SECCOMP_RET_KILL_PROCESS, 0); getppid())), 128 + SIGSYS);
}

TEST(strict_mode_kills)
{
	if (prctl(PR_GET_SECCOMP))
		test_skip("the tests run under a filter");
	EQUAL(wait_for(SPAWN(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT); syscall(SYS_exit, 4))), 4);
	EQUAL(wait_for(SPAWN(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT); getppid())), 128 + SIGKILL);
}

TEST(an_unsafe_filter_is_refused)
{
	const struct sock_filter unsafe[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(struct seccomp_data)),
		BPF_STMT(BPF_LD | BPF_MEM, 0),
		BPF_STMT(BPF_ST, BPF_MEMWORDS),
		BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(0xffff, 0),
	};
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	for (size_t i = 0; i < sizeof unsafe / sizeof *unsafe; i++) {
		struct sock_filter code[] = { unsafe[i], BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW) };
		FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 2, code }), EINVAL);
	}
}

static void *filter_everyone(void *unused)
{
	return (void *)filter_getppid(SECCOMP_RET_ERRNO | EXDEV, SECCOMP_FILTER_FLAG_TSYNC);
}

TEST(tsync_reaches_every_thread)
{
	pthread_t thread;
	EQUAL(pthread_create(&thread, NULL, filter_everyone, NULL), 0);
	EQUAL(pthread_join(thread, NULL), 0);
	FAILS(syscall(SYS_getppid), EXDEV);
}

TEST(a_filter_calls_the_tracer)
{
	long message;
	pid_t child =
		TRACED(PTRACE_O_TRACESECCOMP, filter_getppid(SECCOMP_RET_TRACE | 7, 0); _exit(getppid() < 0));
	EQUAL(resume(PTRACE_CONT, child), EVENT(SECCOMP));
	OK(ptrace(PTRACE_GETEVENTMSG, child, 0, &message));
	EQUAL(message, 7);
	EQUAL(finish(child), 0);
	OK(filter_getppid(SECCOMP_RET_TRACE, 0));
	FAILS(syscall(SYS_getppid), ENOSYS);
}

TEST(a_stopped_task_takes_requests_as_soon_as_it_is_attached)
{
	pid_t child = SPAWN(raise(SIGSTOP));
	EQUAL(waitpid(child, NULL, WUNTRACED), child);
	OK(ptrace(PTRACE_ATTACH, child, 0, 0));
	CHECK(regs_of(child).rip);
	OK(kill(child, SIGKILL));
}

ROOT_TEST(a_tracer_reads_the_filters_from_the_oldest_on)
{
	struct sock_filter code[7];
	pid_t child = SPAWN(OK(filter_getppid(SECCOMP_RET_LOG, 0)); OK(filter_getppid(SECCOMP_RET_TRAP, 0));
			    OK(ptrace(PTRACE_TRACEME, 0, 0, 0)); raise(SIGSTOP));
	EQUAL(next_stop(child), SIGSTOP);
	if (ptrace(PTRACE_SECCOMP_GET_FILTER, child, 0, NULL) < 0)
		test_skip("the host lacks it, or this process has a filter");
	EQUAL(ptrace(PTRACE_SECCOMP_GET_FILTER, child, 1, code), 7);
	uint32_t second = code[5].k;
	EQUAL(ptrace(PTRACE_SECCOMP_GET_FILTER, child, 0, code), 7);
	CHECK(code[5].k == SECCOMP_RET_LOG && second == SECCOMP_RET_TRAP);
	FAILS(ptrace(PTRACE_SECCOMP_GET_FILTER, child, 2, code), ENOENT);
	EQUAL(finish(child), 0);
}
