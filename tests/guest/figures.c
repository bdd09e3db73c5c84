/* The memory and CPU figures of processes: rusage, and their files in /proc. */
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

enum { MIB = 1 << 20, KIB_PER_MIB = 1024 };

static char *fill(size_t mebibytes)
{
	char *area = (char *)OK(
		mmap(NULL, mebibytes * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	OK(madvise(area, mebibytes * MIB, MADV_NOHUGEPAGE));
	return memset(area, 1, mebibytes * MIB);
}

static long status_kib(const char *name)
{
	return strtol(field_of("/proc/self/status", name), NULL, 10);
}

static struct rusage usage_of(pid_t child)
{
	struct rusage usage;
	int status;
	OK(wait4(child, &status, 0, &usage));
	EQUAL(status, 0);
	return usage;
}

TEST(a_child_has_its_own_peak_whatever_ran_before)
{
	const long sizes[] = { 64, 16, 32, 0 };
	for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
		struct rusage usage =
			usage_of(SPAWN(if (sizes[i]) munmap(fill(sizes[i]), sizes[i] * MIB); usleep(20000)));
		CHECK(usage.ru_maxrss > MAX(sizes[i] - 1, 0) * KIB_PER_MIB);
		CHECK(usage.ru_maxrss < (sizes[i] + 12) * KIB_PER_MIB);
		CHECK(usage.ru_minflt >= sizes[i] * MIB / PAGE);
		CHECK(usage.ru_minflt < (sizes[i] + 12) * MIB / PAGE);
		CHECK(usage.ru_nvcsw > 0);
	}
	struct rusage all;
	OK(getrusage(RUSAGE_CHILDREN, &all));
	CHECK(all.ru_maxrss > 63 * KIB_PER_MIB && all.ru_maxrss < 76 * KIB_PER_MIB);
	CHECK(all.ru_minflt >= 112 * MIB / PAGE);
}

TEST(a_peak_stays_until_it_is_reset)
{
	OK(munmap(fill(32), 32UL * MIB));
	struct rusage usage;
	OK(getrusage(RUSAGE_SELF, &usage));
	CHECK(usage.ru_maxrss > 31 * KIB_PER_MIB);
	CHECK(status_kib("VmHWM") > status_kib("VmRSS") + 30L * KIB_PER_MIB);
	CHECK(status_kib("VmPeak") > status_kib("VmSize") + 30L * KIB_PER_MIB);
	OK(put_text("/proc/self/clear_refs", "5"));
	CHECK(status_kib("VmHWM") < 16L * KIB_PER_MIB);
}

TEST(faults_are_counted_as_pages_are_touched)
{
	struct rusage before, after;
	OK(getrusage(RUSAGE_SELF, &before));
	fill(16);
	OK(getrusage(RUSAGE_SELF, &after));
	long faults = after.ru_minflt - before.ru_minflt;
	CHECK(faults >= 16 * MIB / PAGE && faults < 17 * MIB / PAGE);
}

static long smaps_kib(const void *start, const char *name)
{
	const char *entry = strstr(text_of("/proc/self/smaps"), formatted("\n%lx-", (uintptr_t)start));
	CHECK(entry);
	return strtol(strstr(entry, formatted("\n%s:", name)) + strlen(name) + 2, NULL, 10);
}

TEST(each_mapping_has_its_own_pages)
{
	char *used = fill(8),
	     *unused = (char *)OK(mmap(NULL, 64UL * MIB, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	OK(madvise(used, 8UL * MIB, MADV_DONTDUMP));
	EQUAL(smaps_kib(used, "Private_Dirty"), 8 * KIB_PER_MIB);
	EQUAL(smaps_kib(unused, "Rss"), 0);
	pid_t child = SPAWN(pause());
	EQUAL(smaps_kib(used, "Shared_Dirty"), 8 * KIB_PER_MIB);
	EQUAL(smaps_kib(used, "Pss"), 4 * KIB_PER_MIB);
	OK(kill(child, SIGKILL));
}

TEST(numa_maps_has_the_policy_and_pages_of_each_mapping)
{
	unsigned long first_node = 1;
	char *map =
		(char *)OK(mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	OK(syscall(SYS_mbind, map, 3 * PAGE, MPOL_BIND | MPOL_F_STATIC_NODES, &first_node, 64, 0));
	OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first_node, 64));
	OK(madvise(map, 3 * PAGE, MADV_DONTDUMP));
	memset(map, 1, 2 * PAGE);
	const char *maps = text_of("/proc/self/numa_maps");
	CHECK(strstr(maps, formatted("\n%lx bind=static:0 ", (uintptr_t)map)));
	CHECK(strstr(maps, " interleave:0 stack anon="));
	CHECK(strstr(maps, " interleave:0 file=/"));
}

static void expect_cpu(int cpu)
{
	for (int i = 0; i < 50; i++) {
		EQUAL(sched_getcpu(), cpu);
		usleep(10);
	}
}

TEST(a_bound_thread_and_its_children_stay_on_their_cpu)
{
	cpu_set_t all;
	OK(sched_getaffinity(0, sizeof all, &all));
	for (int cpu = 0, tried = 0; cpu < CPU_SETSIZE && tried < 4; cpu++) {
		cpu_set_t one = { 0 };
		if (!CPU_ISSET(cpu, &all))
			continue;
		tried++;
		CPU_SET(cpu, &one);
		OK(sched_setaffinity(0, sizeof one, &one));
		expect_cpu(cpu);
		EQUAL(wait_for(SPAWN(expect_cpu(cpu))), 0);
		EQUAL(system("true"), 0); /* NOLINT: it borrows the thread */
		expect_cpu(cpu);
	}
}

TEST(anybody_may_move_their_command_line)
{
	char title[] = "a title";
	unsigned size;
	if (prctl(PR_SET_MM, PR_SET_MM_MAP_SIZE, &size, 0, 0))
		test_skip("the host has no PR_SET_MM_MAP");
	uintptr_t at = (uintptr_t)title, brk = (uintptr_t)sbrk(0);
	struct prctl_mm_map map = {
		at, at, at, at, brk, brk, at, at, at + sizeof title, at, at, .exe_fd = -1
	};
	give_up_root();
	FAILS(prctl(PR_SET_MM, PR_SET_MM_MAP, &map, size, 0), EINVAL);
	map.end_code++;
	OK(prctl(PR_SET_MM, PR_SET_MM_MAP, &map, size, 0));
	SAME_STRING(text_of("/proc/self/cmdline"), title);
}

TEST(the_rollup_tells_private_from_shared_pages)
{
	const char *rollup = "/proc/self/smaps_rollup";
	fill(8);
	memset((char *)OK(mmap(NULL, 4UL * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
	       1, 4UL * MIB);
	EQUAL(strtol(field_of(rollup, "Pss_Anon"), NULL, 10) / (4 * KIB_PER_MIB), 2);
	EQUAL(strtol(field_of(rollup, "Pss_Shmem"), NULL, 10) / (4 * KIB_PER_MIB), 1);
}
