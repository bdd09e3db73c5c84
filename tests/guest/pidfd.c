/* Choosing a child's ids, and asking a pidfd or a namespace about a process. */
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "tests/guest/files.h"

struct pidfd_info {
	uint64_t mask, cgroup_id;
	uint32_t tid, pid, parent, ids[8];
	int32_t exit_status;
};

enum { INFO_PID = 1, INFO_CREDS = 2, INFO_EXIT = 8 };

#define GET_INFO _IOWR(0xff, 11, struct pidfd_info)
#define GET_NET_NAMESPACE _IO(0xff, 4)
#define GET_PID_NAMESPACE _IO(0xff, 5)
#define GET_PID_FROM_PIDNS _IOR(0xb7, 6, int)
#define GET_PID_IN_PIDNS _IOR(0xb7, 8, int)

static int open_pidfd(pid_t pid)
{
	return OK(syscall(SYS_pidfd_open, pid, 0));
}

/* The child exits at once. */
static long clone_with(struct clone_args args)
{
	args.exit_signal = SIGCHLD;
	long child = syscall(SYS_clone3, &args, sizeof args);
	if (!child)
		_exit(0);
	return child;
}

static long clone_as(pid_t wanted, uint64_t flags)
{
	return clone_with((struct clone_args){ flags, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1 });
}

static void enter_pid_namespace(void)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWPID))
		test_skip("there are no user namespaces");
}

TEST(info_tells_of_a_process_and_then_of_its_status)
{
	pid_t child = SPAWN(pause());
	int pidfd = open_pidfd(child);
	struct pidfd_info info = { INFO_EXIT };
	if (ioctl(pidfd, GET_INFO, &info))
		test_skip("it needs Linux 6.13");
	EQUAL(info.mask & (INFO_PID | INFO_CREDS | INFO_EXIT), INFO_PID | INFO_CREDS);
	CHECK(info.tid == (unsigned)child && info.pid == info.tid && info.parent == (unsigned)getpid());
	CHECK(info.ids[0] == getuid() && info.ids[1] == getgid());
	FAILS(ioctl(pidfd, GET_INFO, NULL), EINVAL);
	OK(kill(child, SIGKILL));
	wait_for(child);
	info.mask = INFO_PID;
	FAILS(ioctl(pidfd, GET_INFO, &info), ESRCH);
	info.mask = INFO_EXIT;
	if (ioctl(pidfd, GET_INFO, &info))
		test_skip("it needs Linux 6.15");
	CHECK(info.mask & INFO_EXIT && info.exit_status == SIGKILL);
}

TEST(a_pidfd_opens_the_namespaces_of_its_process)
{
	struct stat by_name, by_pidfd;
	int pidfd = open_pidfd(getpid()), net = ioctl(pidfd, GET_NET_NAMESPACE, 0);
	if (net < 0)
		test_skip("it needs Linux 6.11");
	OK(fstat(net, &by_pidfd));
	OK(stat("/proc/self/ns/net", &by_name));
	EQUAL(by_pidfd.st_ino, by_name.st_ino);
	FAILS(ioctl(pidfd, GET_NET_NAMESPACE, 1), EINVAL);
}

TEST(a_pid_namespace_translates_ids)
{
	enter_pid_namespace();
	pid_t child = SPAWN(pause());
	int ns = ioctl(open_pidfd(child), GET_PID_NAMESPACE, 0);
	if (ns >= 0) {
		EQUAL(ioctl(ns, GET_PID_IN_PIDNS, child), 1);
		EQUAL(ioctl(ns, GET_PID_FROM_PIDNS, 1), child);
		FAILS(ioctl(ns, GET_PID_IN_PIDNS, getpid()), ESRCH);
	}
	OK(kill(child, SIGKILL));
	if (ns < 0)
		test_skip("it needs Linux 6.11");
}

TEST(clone3_gives_the_id_that_is_asked_for)
{
	enter_pid_namespace();
	pid_t first = SPAWN({
		EQUAL(clone_as(4242, 0), 4242);
		FAILS(clone_as(4242, 0), EEXIST);
		EQUAL(wait_for(4242), 0);
		FAILS(clone_as(0, 0), EINVAL);
		FAILS(clone_as(2, CLONE_NEWPID), EINVAL);
		FAILS(clone_with((struct clone_args){ .set_tid_size = 1 }), EINVAL);
		pid_t both[] = { 7, 4243 };
		FAILS(clone_with((struct clone_args){ .set_tid = (uintptr_t)both, .set_tid_size = 2 }),
		      EPERM);
	});
	EQUAL(wait_for(first), 0);
}

TEST(clone3_takes_only_a_cgroup_as_a_cgroup)
{
	int other = OK(open(".", O_PATH));
	FAILS(clone_with((struct clone_args){ CLONE_INTO_CGROUP, .cgroup = other }), EBADF);
	FAILS(clone_with((struct clone_args){ CLONE_INTO_CGROUP, .cgroup = 1ULL << 31 }), EINVAL);
}

TEST_NEEDING(clone3_starts_a_child_in_the_only_cgroup, NEEDS_ROOT | NEEDS_SANDBOX)
{
	int cgroup = OK(open("/sys/fs/cgroup", O_PATH));
	EQUAL(wait_for(OK(clone_with((struct clone_args){ CLONE_INTO_CGROUP, .cgroup = cgroup }))), 0);
	OK(setuid(1000));
	FAILS(clone_with((struct clone_args){ CLONE_INTO_CGROUP, .cgroup = cgroup }), EACCES);
}

TEST(clone_io_shares_the_io_priority)
{
	enum { WHO_PROCESS = 1, BEST_EFFORT = 2 << 13 };
	OK(syscall(SYS_ioprio_set, WHO_PROCESS, 0, BEST_EFFORT | 3));
	pid_t apart = SPAWN(pause()), sharing = OK(syscall(SYS_clone, CLONE_IO | SIGCHLD, 0, 0, 0, 0));
	if (!sharing)
		_exit(pause());
	OK(syscall(SYS_ioprio_set, WHO_PROCESS, 0, BEST_EFFORT | 6));
	EQUAL(syscall(SYS_ioprio_get, WHO_PROCESS, sharing), BEST_EFFORT | 6);
	EQUAL(syscall(SYS_ioprio_get, WHO_PROCESS, apart), BEST_EFFORT | 3);
	long same = syscall(SYS_kcmp, getpid(), sharing, KCMP_IO, 0, 0);
	CHECK(!same || errno == ENOSYS);
	CHECK(syscall(SYS_kcmp, getpid(), apart, KCMP_IO, 0, 0));
	OK(kill(apart, SIGKILL));
	OK(kill(sharing, SIGKILL));
}
