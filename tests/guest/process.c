/* Starting, waiting for and grouping processes and threads. */
#include <asm/prctl.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>

#include "tests/guest/proc_text.h"

static pid_t sleeper(void)
{
	return SPAWN(for (;;) pause());
}

TEST(wait_reports_exit_signal_stop_and_continue)
{
	int status;
	FAILS(wait(NULL), ECHILD);
	EQUAL(wait_for(SPAWN(_exit(259))), 3);
	pid_t child = sleeper();
	EQUAL(waitpid(child, &status, WNOHANG), 0);
	OK(kill(child, SIGSTOP));
	EQUAL(waitpid(child, &status, WUNTRACED), child);
	EQUAL(status, W_STOPCODE(SIGSTOP));
	OK(kill(child, SIGCONT));
	EQUAL(waitpid(child, &status, WCONTINUED), child);
	CHECK(WIFCONTINUED(status));
	OK(kill(child, SIGTERM));
	siginfo_t info;
	OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
	EQUAL(wait_for(child), 128 + SIGTERM);
}

TEST(ignoring_sigchld_leaves_no_zombies)
{
	signal(SIGCHLD, SIG_IGN);
	SPAWN(_exit(0));
	FAILS(wait(NULL), ECHILD);
}

TEST(a_child_knows_its_parent)
{
	pid_t parent = getpid(), child = OK(syscall(SYS_fork));
	if (!child)
		_exit(getppid() != parent || gettid() != getpid());
	EQUAL(wait_for(child), 0);
}

TEST(vfork_shares_memory_and_holds_the_parent)
{
	static volatile int mark;
	pid_t child = vfork();
	if (!child) {
		mark = 1;
		_exit(7);
	}
	EQUAL(mark, 1);
	EQUAL(wait_for(child), 7);
	EQUAL(posix_spawn(&child, "/no/such", NULL, NULL, (char *[]){ "x", NULL }, environ), ENOENT);
}

enum { VFORK_FLAGS = CLONE_VM | CLONE_VFORK | SIGCHLD };

static int kill_parent(void *unused)
{
	pid_t parent = getppid();
	kill(parent, SIGKILL);
	while (getppid() == parent)
		sched_yield();
	return 0;
}

static int vfork_a_killer(void *stack)
{
	return clone(kill_parent, stack, VFORK_FLAGS, NULL);
}

TEST(a_vfork_child_may_be_killed_while_it_waits_for_its_own)
{
	static char stacks[2][1 << 16] __attribute__((aligned(16)));
	pid_t child = OK(clone(vfork_a_killer, stacks[1], VFORK_FLAGS, stacks[1] + sizeof *stacks));
	EQUAL(wait_for(child), 128 + SIGKILL);
}

TEST(a_busy_process_may_be_killed_while_its_vfork_child_runs)
{
	static char stack[1 << 16] __attribute__((aligned(16)));
	pid_t child = SPAWN({
		for (int i = 0; i < 2000; i++) /* enough calls to make them fast ones */
			poll(NULL, 0, 0);
		clone(kill_parent, stack + sizeof stack, VFORK_FLAGS, NULL);
	});
	EQUAL(wait_for(child), 128 + SIGKILL);
}

static int poll_for_ever(void *calls)
{
	for (;; ++*(volatile int *)calls)
		poll(NULL, 0,
		     *(volatile int *)calls < 2000 ? 0 : -1); /* enough calls to make them fast ones */
	return 0;
}

TEST(a_child_that_is_killed_in_a_call_clears_its_tid)
{
	static char stack[1 << 16] __attribute__((aligned(16)));
	volatile int calls = 0, tid = -1;
	pid_t child = OK(clone(poll_for_ever, stack + sizeof stack, CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD,
			       (void *)&calls, NULL, NULL, &tid));
	while (calls < 2000)
		sched_yield();
	await_state(child, 'S');
	OK(kill(child, SIGKILL));
	EQUAL(wait_for(child), 128 + SIGKILL);
	EQUAL(tid, 0);
}

TEST(a_child_inherits_floating_point_state)
{
	enum { ROUND_UP = 0x5f80 };
	__builtin_ia32_ldmxcsr(ROUND_UP);
	EQUAL(wait_for(SPAWN(EQUAL(__builtin_ia32_stmxcsr() & ~0x3f, ROUND_UP))), 0);
}

TEST(clone_refuses_flags_that_conflict)
{
	FAILS(syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0), EINVAL);
	FAILS(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0), EINVAL);
	FAILS(syscall(SYS_clone, CLONE_FS | CLONE_NEWNS, 0, 0, 0, 0), EINVAL);
}

TEST(a_clone_child_needs_wclone)
{
	pid_t child = OK(syscall(SYS_clone, 0, 0, 0, 0, 0));
	if (!child)
		_exit(0);
	FAILS(waitpid(child, NULL, 0), ECHILD);
	EQUAL(waitpid(child, NULL, __WCLONE), child);
}

TEST(clone3_gives_a_pidfd_and_a_tid)
{
	int pidfd = -1, tid = 0;
	struct clone_args args = { .flags = CLONE_PIDFD | CLONE_PARENT_SETTID,
				   .pidfd = (uintptr_t)&pidfd,
				   .parent_tid = (uintptr_t)&tid,
				   .exit_signal = SIGCHLD };
	pid_t child = syscall(SYS_clone3, &args, sizeof args);
	if (child < 0 && errno == ENOSYS)
		test_skip("the host refuses clone3");
	if (!child)
		_exit(5);
	EQUAL(tid, child);
	EQUAL(poll(&(struct pollfd){ pidfd, POLLIN }, 1, -1), 1);
	EQUAL(wait_for(child), 5);
	FAILS(syscall(SYS_clone3, &args, 8), EINVAL);
}

TEST(a_pidfd_signals_and_lends_descriptors)
{
	int ends[2];
	char byte;
	OK(pipe(ends));
	pid_t child = sleeper();
	int pidfd = OK(syscall(SYS_pidfd_open, child, 0));
	int borrowed = OK(syscall(SYS_pidfd_getfd, pidfd, ends[1], 0));
	OK(write(borrowed, "x", 1));
	EQUAL(read(ends[0], &byte, 1), 1);
	OK(syscall(SYS_pidfd_send_signal, OK(open("/proc/self", O_RDONLY)), 0, NULL, 0));
	OK(syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0));
	EQUAL(wait_for(child), 128 + SIGKILL);
	FAILS(syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0), ESRCH);
}

TEST(orphans_go_to_a_subreaper_and_get_their_death_signal)
{
	int ready[2], status;
	char byte;
	OK(pipe(ready));
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid_t middle = OK(fork());
	if (!middle) {
		if (!fork()) {
			prctl(PR_SET_PDEATHSIG, SIGUSR1);
			OK(write(ready[1], "", 1));
			pause();
		}
		_exit(read(ready[0], &byte, 1) != 1);
	}
	EQUAL(wait_for(middle), 0);
	OK(wait(&status));
	EQUAL(status, SIGUSR1);
}

TEST(groups_and_sessions_follow_their_rules)
{
	pid_t first = sleeper(), second = sleeper();
	OK(setpgid(first, 0));
	OK(setpgid(second, first));
	EQUAL(getpgid(second), first);
	FAILS(setpgid(0, second), EPERM);
	FAILS(setpgid(getppid(), 0), ESRCH);
	EQUAL(setsid(), getpid());
	EQUAL(getsid(0), getpgrp());
	FAILS(setsid(), EPERM);
	FAILS(setpgid(second, 0), EPERM);
	OK(kill(-first, SIGKILL));
	CHECK(waitpid(-first, NULL, 0) > 0 && waitpid(-first, NULL, 0) > 0);
}

static void orphan_a_stopped_group(void)
{
	OK(setsid());
	pid_t child = SPAWN(OK(setpgid(0, 0)); raise(SIGSTOP); pause());
	OK(waitpid(child, NULL, WUNTRACED));
}

TEST(an_orphaned_group_that_is_stopped_is_hung_up)
{
	int status;
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	signal(SIGHUP, SIG_DFL);
	EQUAL(wait_for(SPAWN(orphan_a_stopped_group())), 0);
	OK(wait(&status));
	EQUAL(status, SIGHUP);
}

static _Noreturn void *spin(void *unused)
{
	for (;;)
		__asm__ volatile("");
}

static void start(void *(*run)(void *), void *arg)
{
	pthread_t thread;
	EQUAL(pthread_create(&thread, NULL, run, arg), 0);
}

TEST(exit_group_ends_busy_threads)
{
	EQUAL(wait_for(SPAWN(start(spin, NULL); start(spin, NULL); _exit(4))), 4);
}

static void *outlive(void *leader)
{
	EQUAL(pthread_join((pthread_t)leader, NULL), 0);
	_exit(6);
}

TEST(a_process_outlives_its_leader)
{
	EQUAL(wait_for(SPAWN(start(outlive, (void *)pthread_self()); syscall(SYS_exit, 0))), 6);
}

static void *exec_shell(void *unused)
{
	char script[64];
	snprintf(script, sizeof script, "test $$ = %d && exit 9", getpid());
	execl("/bin/sh", "sh", "-c", script, NULL);
	return NULL;
}

TEST(a_thread_that_execs_takes_the_leaders_pid)
{
	EQUAL(wait_for(SPAWN(start(spin, NULL); start(exec_shell, NULL); pause())), 9);
}

static void *give_back(void *arg)
{
	return arg;
}

TEST(threads_come_and_go)
{
	enum { COUNT = 50 };
	pthread_t threads[COUNT];
	for (int round = 0; round < 4; round++) {
		for (long i = 0; i < COUNT; i++)
			EQUAL(pthread_create(&threads[i], NULL, give_back, (void *)i), 0);
		for (long i = 0; i < COUNT; i++) {
			void *result;
			EQUAL(pthread_join(threads[i], &result), 0);
			EQUAL(result, i);
		}
	}
	int word;
	EQUAL(syscall(SYS_set_tid_address, &word), gettid());
}

TEST(the_gs_base_is_the_guests)
{
	static long value = 42, seen;
	OK(syscall(SYS_arch_prctl, ARCH_SET_GS, &value));
	for (int i = 0; i < 200; i++) {
		getppid();
		__asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
		EQUAL(seen, 42);
	}
	OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &seen));
	EQUAL(seen, &value);
	FAILS(syscall(SYS_arch_prctl, ARCH_SET_FS, -4096L), EPERM);
}

ROOT_TEST(a_pid_namespace_numbers_from_one_and_ends_with_it)
{
	int ends[2];
	char byte;
	OK(pipe(ends));
	if (unshare(CLONE_NEWPID))
		test_skip("the host refuses PID namespaces");
	EQUAL(wait_for(SPAWN(EQUAL(getpid(), 1); EQUAL(getppid(), 0); EQUAL(sleeper(), 2);
			     OK(kill(1, SIGKILL)))),
	      0);
	close(ends[1]);
	EQUAL(read(ends[0], &byte, 1), 0);
	FAILS(fork(), ENOMEM);
}
