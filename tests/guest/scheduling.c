/* Scheduling attributes and resource limits. */
#include <sys/resource.h>

#include "tests/guest/proc_text.h"

enum { NO_SUCH_PID = 0x3fffffff, IOPRIO_PROCESS = 1, IOPRIO_RT = 1 << 13, IOPRIO_BE = 2 << 13 };

struct attributes {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};

static void forgo_privilege(void)
{
	OK(setrlimit(RLIMIT_NICE, &(struct rlimit){ 0, 0 }));
	OK(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0, 0 }));
	give_up_root();
}

TEST(nice_only_rises_and_is_inherited)
{
	forgo_privilege();
	OK(setpriority(PRIO_PROCESS, 0, 100));
	EQUAL(getpriority(PRIO_PROCESS, 0), 19);
	FAILS(setpriority(PRIO_PROCESS, 0, 18), EACCES);
	EQUAL(wait_for(SPAWN(EQUAL(getpriority(PRIO_PROCESS, 0), 19))), 0);
	FAILS(setpriority(3, 0, 0), EINVAL);
	FAILS(getpriority(PRIO_PROCESS, NO_SUCH_PID), ESRCH);
}

TEST(a_group_has_the_priority_of_its_best_member)
{
	OK(setpgid(0, 0));
	pid_t child = SPAWN(pause());
	OK(setpriority(PRIO_PGRP, 0, 18));
	EQUAL(getpriority(PRIO_PROCESS, child), 18);
	OK(setpriority(PRIO_PROCESS, 0, 19));
	EQUAL(getpriority(PRIO_PGRP, 0), 18);
	OK(kill(child, SIGKILL));
}

TEST(policies_have_their_ranges)
{
	EQUAL(sched_get_priority_min(SCHED_FIFO), 1);
	EQUAL(sched_get_priority_max(SCHED_RR), 99);
	EQUAL(sched_get_priority_max(SCHED_BATCH), 0);
	FAILS(sched_get_priority_min(1000), EINVAL);
	EQUAL(sched_yield(), 0);
}

TEST(an_ordinary_user_gets_only_ordinary_policies)
{
	struct sched_param param = { 1 };
	forgo_privilege();
	FAILS(sched_setscheduler(0, SCHED_FIFO, &param), EPERM);
	FAILS(sched_setscheduler(0, SCHED_BATCH, &param), EINVAL);
	FAILS(sched_setparam(0, &param), EINVAL);
	OK(sched_getparam(0, &param));
	OK(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &param));
	OK(sched_setparam(0, &param));
	EQUAL(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
	FAILS(sched_setscheduler(0, SCHED_OTHER, &param), EPERM);
	FAILS(sched_getscheduler(-1), EINVAL);
	FAILS(sched_getparam(NO_SUCH_PID, &param), ESRCH);
}

ROOT_TEST(a_child_can_be_spared_a_real_time_policy)
{
	struct sched_param param = { 7 };
	struct timespec slice;
	if (sched_setscheduler(0, SCHED_RR | SCHED_RESET_ON_FORK, &param))
		test_skip("no real-time scheduling here");
	OK(sched_rr_get_interval(0, &slice));
	CHECK(slice.tv_sec || slice.tv_nsec);
	EQUAL(wait_for(SPAWN(EQUAL(sched_getscheduler(0), SCHED_OTHER))), 0);
	OK(sched_setscheduler(0, SCHED_FIFO, &param));
	OK(sched_rr_get_interval(0, &slice));
	CHECK(!slice.tv_sec && !slice.tv_nsec);
}

TEST(attributes_round_trip)
{
	struct attributes set = { sizeof set, SCHED_BATCH, .nice = 19 }, got;
	OK(syscall(SYS_sched_setattr, 0, &set, 0));
	OK(syscall(SYS_sched_getattr, 0, &got, sizeof got, 0));
	CHECK(got.size == sizeof got && got.policy == SCHED_BATCH && got.nice == 19);
	FAILS(syscall(SYS_sched_getattr, 0, &got, 8, 0), EINVAL);
	set.size = 8;
	FAILS(syscall(SYS_sched_setattr, 0, &set, 0), E2BIG);
	CHECK(set.size >= sizeof set);
}

TEST(affinity_narrows_to_one_cpu)
{
	cpu_set_t set;
	unsigned cpu, now, node;
	OK(sched_getaffinity(0, sizeof set, &set));
	OK(syscall(SYS_getcpu, &cpu, &node, NULL));
	CHECK(CPU_ISSET(cpu, &set));
	CPU_ZERO(&set);
	FAILS(sched_setaffinity(0, sizeof set, &set), EINVAL);
	CPU_SET(cpu, &set);
	OK(sched_setaffinity(0, sizeof set, &set));
	OK(syscall(SYS_getcpu, &now, NULL, NULL));
	EQUAL(now, cpu);
	EQUAL(wait_for(SPAWN(
		      SAME_STRING(field_of("/proc/self/status", "Cpus_allowed_list"), formatted("%u", cpu)))),
	      0);
	FAILS(syscall(SYS_sched_getaffinity, 0, 4, &set), EINVAL);
}

TEST(io_priority_round_trips)
{
	give_up_root();
	OK(syscall(SYS_ioprio_set, IOPRIO_PROCESS, 0, IOPRIO_BE | 6));
	EQUAL(syscall(SYS_ioprio_get, IOPRIO_PROCESS, 0), IOPRIO_BE | 6);
	FAILS(syscall(SYS_ioprio_set, IOPRIO_PROCESS, 0, IOPRIO_RT), EPERM);
	FAILS(syscall(SYS_ioprio_set, IOPRIO_PROCESS, 0, 1), EINVAL);
	FAILS(syscall(SYS_ioprio_get, 0, 0), EINVAL);
}

TEST(a_hard_limit_only_falls)
{
	struct rlimit limit;
	give_up_root();
	OK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ 50, 100 }));
	OK(syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit));
	CHECK(limit.rlim_cur == 50 && limit.rlim_max == 100);
	FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 50, 101 }), EPERM);
	FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 60, 50 }), EINVAL);
	FAILS(syscall(SYS_getrlimit, 1000, &limit), EINVAL);
	FAILS(syscall(SYS_getrlimit, RLIMIT_NOFILE, NULL), EFAULT);
	CHECK(strstr(text_of("/proc/self/limits"),
		     "\nMax open files            50                   100                  files     \n"));
}

TEST(prlimit_reaches_another_process)
{
	struct rlimit old, own;
	pid_t child = SPAWN(pause());
	OK(getrlimit(RLIMIT_FSIZE, &own));
	OK(prlimit(child, RLIMIT_FSIZE, &(struct rlimit){ 1, 2 }, &old));
	EQUAL(old.rlim_cur, own.rlim_cur);
	OK(prlimit(child, RLIMIT_FSIZE, NULL, &old));
	EQUAL(old.rlim_max, 2);
	OK(kill(child, SIGKILL));
	FAILS(prlimit(NO_SUCH_PID, RLIMIT_FSIZE, NULL, &old), ESRCH);
}

ROOT_TEST(another_users_process_is_out_of_reach)
{
	pid_t parent = getppid();
	cpu_set_t set;
	OK(sched_getaffinity(parent, sizeof set, &set));
	become(5);
	FAILS(sched_setaffinity(parent, sizeof set, &set), EPERM);
	FAILS(setpriority(PRIO_PROCESS, parent, 19), EPERM);
	FAILS(prlimit(parent, RLIMIT_CORE, NULL, &(struct rlimit){ 0 }), EPERM);
}

SANDBOX_TEST(an_io_priority_takes_no_hint)
{
	FAILS(syscall(SYS_ioprio_set, IOPRIO_PROCESS, 0, IOPRIO_BE | 8), EINVAL);
}
