/* What the system says of itself, prctl, and kcmp. */
#include <linux/kcmp.h>
#include <sys/epoll.h>
#include <sys/klog.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "tests/guest/proc_text.h"

TEST(uname_agrees_with_proc)
{
	struct utsname name;
	OK(uname(&name));
	SAME_STRING(name.sysname, "Linux");
	SAME_STRING(text_of("/proc/sys/kernel/osrelease"), formatted("%s\n", name.release));
	SAME_STRING(text_of("/proc/sys/kernel/hostname"), formatted("%s\n", name.nodename));
	CHECK(strstr(text_of("/proc/version"), name.release));
	FAILS(uname(bad_address), EFAULT);
}

TEST(personality_changes_uname)
{
	struct utsname name;
	OK(personality(PER_LINUX32));
	OK(uname(&name));
	SAME_STRING(name.machine, "i686");
	EQUAL(personality(UNAME26), PER_LINUX32);
	OK(uname(&name));
	CHECK(!strncmp(name.release, "2.6.", 4));
	EQUAL(personality(0xffffffff), UNAME26);
	SAME_STRING(text_of("/proc/self/personality"), "00020000\n");
}

TEST(sysinfo_agrees_with_proc)
{
	struct sysinfo info;
	OK(sysinfo(&info));
	EQUAL(info.totalram * info.mem_unit / 1024, atol(field_of("/proc/meminfo", "MemTotal")));
	CHECK(info.freeram && info.freeram < info.totalram && info.procs >= 2);
	CHECK(labs(info.uptime - atol(text_of("/proc/uptime"))) < 10);
	FAILS(sysinfo(bad_address), EFAULT);
}

TEST(getrandom_fills_what_it_can)
{
	enum { SIZE = 1 << 17 };
	char *bytes = mmap(NULL, SIZE + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	OK(mprotect(bytes + SIZE, 4096, PROT_NONE));
	EQUAL(syscall(SYS_getrandom, bytes, SIZE + 4096, 0), SIZE);
	CHECK(memcmp(bytes, bytes + SIZE / 2, 64) != 0 &&
	      memcmp(bytes + SIZE - 64, (char[64]){ 0 }, 64) != 0);
	FAILS(syscall(SYS_getrandom, bytes + SIZE, 1, GRND_NONBLOCK), EFAULT);
	FAILS(syscall(SYS_getrandom, bytes, 1, 0x100), EINVAL);
	FAILS(syscall(SYS_getrandom, bytes, 1, GRND_RANDOM | GRND_INSECURE), EINVAL);
}

TEST_NEEDING(the_hosts_log_does_not_show, NEEDS_ROOT | NEEDS_SANDBOX)
{
	enum { READ_ALL = 3, CLEAR = 5, SIZE_BUFFER = 10 };
	char text[64];
	CHECK(klogctl(SIZE_BUFFER, NULL, 0) > 0);
	EQUAL(klogctl(READ_ALL, text, sizeof text), 0);
	FAILS(klogctl(READ_ALL, NULL, 0), EINVAL);
	FAILS(klogctl(100, NULL, 0), EINVAL);
	give_up_root();
	FAILS(klogctl(CLEAR, NULL, 0), EPERM);
}

TEST(a_threads_name_is_cut_to_fifteen_bytes)
{
	char name[16];
	OK(prctl(PR_SET_NAME, "0123456789abcdefgh"));
	OK(prctl(PR_GET_NAME, name));
	SAME_STRING(name, "0123456789abcde");
	OK(put_text("/proc/self/comm", "a\\b"));
	SAME_STRING(text_of("/proc/self/comm"), "a\\b\n");
	SAME_STRING(field_of("/proc/self/status", "Name"), "a\\\\b");
	FAILS(prctl(PR_SET_NAME, bad_address), EFAULT);
}

TEST(prctl_keeps_its_settings)
{
	int value;
	OK(prctl(PR_SET_PDEATHSIG, SIGUSR1));
	OK(prctl(PR_GET_PDEATHSIG, &value));
	EQUAL(value, SIGUSR1);
	FAILS(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	OK(prctl(PR_GET_CHILD_SUBREAPER, &value));
	EQUAL(value, 1);
	OK(prctl(PR_SET_DUMPABLE, 0));
	EQUAL(prctl(PR_GET_DUMPABLE), 0);
	FAILS(prctl(PR_SET_DUMPABLE, 2), EINVAL);
	FAILS(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	EQUAL(wait_for(SPAWN(EQUAL(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
			     EQUAL(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), 1))),
	      0);
	FAILS(prctl(0x7fffffff), EINVAL);
}

TEST(timer_slack_resets_to_what_was_inherited)
{
	OK(prctl(PR_SET_TIMERSLACK, 70000));
	EQUAL(wait_for(SPAWN(OK(prctl(PR_SET_TIMERSLACK, 1)); OK(prctl(PR_SET_TIMERSLACK, 0));
			     EQUAL(prctl(PR_GET_TIMERSLACK), 70000))),
	      0);
	SAME_STRING(text_of("/proc/self/timerslack_ns"), "70000\n");
}

static long compare(pid_t other, int type, long first, long second)
{
	return syscall(SYS_kcmp, getpid(), other, type, first, second);
}

TEST(kcmp_tells_what_is_shared)
{
	int one = OK(open(".", O_RDONLY)), other = OK(open(".", O_RDONLY)), epoll = OK(epoll_create1(0)),
	    ends[2];
	if (compare(getpid(), KCMP_VM, 0, 0))
		test_skip("no kcmp here");
	OK(pipe(ends));
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ 0 }));
	pid_t child = SPAWN(pause());
	EQUAL(compare(child, KCMP_FILE, one, one), 0);
	EQUAL(compare(child, KCMP_FILE, one, other) + compare(child, KCMP_FILE, other, one), 3);
	CHECK(compare(child, KCMP_VM, 0, 0) > 0 && compare(child, KCMP_FILES, 0, 0) > 0 &&
	      compare(child, KCMP_FS, 0, 0) > 0);
	EQUAL(compare(child, KCMP_EPOLL_TFD, ends[0], (long)&(struct kcmp_epoll_slot){ epoll, ends[0] }), 0);
	FAILS(compare(child, KCMP_FILE, one, 999), EBADF);
	FAILS(compare(child, KCMP_TYPES, 0, 0), EINVAL);
	OK(kill(child, SIGKILL));
}
