/* Threads as the parents of processes, and the smaller calls on other processes and their memory. */
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

static pid_t child;
static struct ends started, may_end;

static void *be_a_parent(void *unused)
{
	child = SPAWN(prctl(PR_SET_PDEATHSIG, SIGKILL); put(started.out, "x"); pause());
	got(may_end.in);
	return NULL;
}

TEST(a_child_belongs_to_the_thread_that_made_it)
{
	pthread_t thread;
	started = pipe_with(0);
	may_end = pipe_with(0);
	EQUAL(pthread_create(&thread, NULL, be_a_parent, NULL), 0);
	got(started.in);
	FAILS(waitpid(-1, NULL, WNOHANG | __WNOTHREAD), ECHILD);
	EQUAL(waitpid(-1, NULL, WNOHANG), 0);
	put(may_end.out, "x");
	EQUAL(pthread_join(thread, NULL), 0);
	siginfo_t info;
	OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	EQUAL(info.si_status, SIGKILL);
	EQUAL(waitpid(-1, NULL, __WNOTHREAD), child);
}

TEST(only_a_dying_process_has_its_memory_released)
{
	pid_t victim = SPAWN(pause());
	int pidfd = OK(syscall(SYS_pidfd_open, victim, 0));
	FAILS(syscall(SYS_process_mrelease, pidfd, 0), EINVAL);
	FAILS(syscall(SYS_process_mrelease, STDIN_FILENO, 0), EBADF);
	OK(kill(victim, SIGKILL));
	CHECK(!syscall(SYS_process_mrelease, pidfd, 0) || errno == ESRCH);
	wait_for(victim);
	FAILS(syscall(SYS_process_mrelease, pidfd, 0), ESRCH);
}

TEST(pages_stay_on_their_node)
{
	unsigned long first = 1, none = 0;
	if (syscall(SYS_migrate_pages, 0, 64, &first, &first) < 0 && errno == ENOSYS)
		test_skip("the host has no NUMA");
	EQUAL(syscall(SYS_migrate_pages, 0, 64, &first, &first), 0);
	FAILS(syscall(SYS_migrate_pages, 0, 64, &first, &none), EINVAL);
	char *page = page_before_hole();
	FAILS(syscall(SYS_set_mempolicy_home_node, page, PAGE, 0, 0), ENOENT);
	OK(syscall(SYS_mbind, page, PAGE, MPOL_INTERLEAVE, &first, 64, 0));
	FAILS(syscall(SYS_set_mempolicy_home_node, page, PAGE, 0, 0), EOPNOTSUPP);
	OK(syscall(SYS_mbind, page, PAGE, MPOL_BIND | MPOL_F_NUMA_BALANCING, &first, 64, 0));
	OK(syscall(SYS_set_mempolicy_home_node, page, PAGE, 0, 0));
}

SANDBOX_TEST(landlock_is_among_the_security_modules)
{
	uint64_t ids[4];
	uint32_t size = 1;
	FAILS(syscall(461, ids, &size, 0), E2BIG);
	EQUAL(syscall(461, ids, &size, 0), 2);
	EQUAL(ids[1], 110);
}
