/* /proc and /sys. */
#include <dirent.h>
#include <elf.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "tests/guest/proc_text.h"

enum { PAGE = 4096, MIB = 1 << 20 };

static bool lists(const char *directory, const char *name)
{
	DIR *dir = opendir(directory);
	struct dirent *entry;
	CHECK(dir);
	while ((entry = readdir(dir)) && strcmp(entry->d_name, name) != 0)
		continue;
	closedir(dir);
	return entry;
}

/* Counted from 1, as in proc(5). */
static long stat_field(const char *path, int number)
{
	const char *at = strrchr(text_of(path), ')');
	for (int i = 2; i < number; i++)
		CHECK((at = strchr(at + 1, ' ')));
	return atol(at);
}

TEST(a_process_shows_until_it_is_reaped)
{
	pid_t child = SPAWN(pause());
	const char *name = formatted("%d", child), *status = formatted("/proc/%d/status", child);
	CHECK(lists("/proc", name));
	await_state(child, 'S');
	EQUAL(atoi(field_of(status, "PPid")), getpid());
	int kept = OK(open(status, O_RDONLY));
	OK(kill(child, SIGSTOP));
	await_state(child, 'T');
	OK(kill(child, SIGKILL));
	await_state(child, 'Z');
	SAME_STRING(text_of(formatted("/proc/%d/cmdline", child)), "");
	FAILS(readlink(formatted("/proc/%d/exe", child), (char[8]){ 0 }, 8), ENOENT);
	wait_for(child);
	CHECK(!lists("/proc", name));
	FAILS(open(status, O_RDONLY), ENOENT);
	FAILS(read(kept, (char[8]){ 0 }, 8), ESRCH);
}

TEST(numbers_have_one_spelling)
{
	SAME_STRING(target_of("/proc/self"), formatted("%d", getpid()));
	FAILS(access(formatted("/proc/0%d", getpid()), F_OK), ENOENT);
	FAILS(access(formatted("/proc/%lu", getpid() + (1UL << 32)), F_OK), ENOENT);
	FAILS(access("/proc/self/fd/+1", F_OK), ENOENT);
	FAILS(chmod("/proc/self/status", 0777), EPERM);
}

static void *look_from_thread(void *unused)
{
	const char *tid = formatted("%d", gettid());
	struct stat status;
	SAME_STRING(target_of("/proc/thread-self"), formatted("%d/task/%s", getpid(), tid));
	CHECK(lists("/proc/self/task", tid) && lists("/proc/self/task", formatted("%d", getpid())) &&
	      !lists("/proc", tid));
	EQUAL(atoi(field_of(formatted("/proc/%s/status", tid), "Tgid")), getpid());
	SAME_STRING(field_of("/proc/self/status", "Threads"), "2");
	OK(stat("/proc/self/task", &status));
	EQUAL(status.st_nlink, 4);
	FAILS(access(formatted("/proc/self/task/%d", getppid()), F_OK), ENOENT);
	return NULL;
}

TEST(threads_are_listed_under_their_process)
{
	pthread_t thread;
	EQUAL(pthread_create(&thread, NULL, look_from_thread, NULL), 0);
	EQUAL(pthread_join(thread, NULL), 0);
}

TEST(stat_has_its_fields_in_place)
{
	const char *path = "/proc/self/stat";
	struct timespec now;
	OK(prctl(PR_SET_NAME, "a) b"));
	OK(setpriority(PRIO_PROCESS, 0, 19));
	while (clock() < CLOCKS_PER_SEC / 20)
		continue;
	CHECK(strstr(text_of(path),
		     formatted("%d (a) b) R %d %d %d ", getpid(), getppid(), getpgrp(), getsid(0))));
	CHECK(stat_field(path, 14) + stat_field(path, 15) >= 3);
	CHECK(stat_field(path, 18) == 39 && stat_field(path, 19) == 19 && stat_field(path, 20) == 1);
	OK(clock_gettime(CLOCK_BOOTTIME, &now));
	CHECK(labs(stat_field(path, 22) / 100 - now.tv_sec) < 20);
	EQUAL(stat_field(path, 38), SIGCHLD);
	EQUAL(stat_field(path, 48), program_invocation_name);
	EQUAL(stat_field(path, 52), 0);
}

TEST(status_shows_signal_masks)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGUSR2);
	OK(sigprocmask(SIG_SETMASK, &set, NULL));
	OK(raise(SIGUSR1));
	OK(kill(getpid(), SIGUSR2));
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, exit);
	SAME_STRING(field_of("/proc/self/status", "SigPnd"), "0000000000000200");
	SAME_STRING(field_of("/proc/self/status", "ShdPnd"), "0000000000000800");
	SAME_STRING(field_of("/proc/self/status", "SigBlk"), "0000000000000a00");
	EQUAL(strtoull(field_of("/proc/self/status", "SigIgn"), NULL, 16) & 3, 1);
	EQUAL(strtoull(field_of("/proc/self/status", "SigCgt"), NULL, 16) & 3, 2);
}

TEST(resident_size_follows_touched_memory)
{
	long before = atol(field_of("/proc/self/status", "VmRSS"));
	char *bytes = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(bytes, 1, 32 * MIB);
	long grown = atol(field_of("/proc/self/status", "VmRSS")) - before;
	CHECK(grown > 28 * 1024 && grown < 40 * 1024);
	CHECK(atol(strchr(text_of("/proc/self/statm"), ' ')) > 28 * MIB / PAGE);
	CHECK(atol(field_of("/proc/self/smaps_rollup", "Rss")) > 28 * 1024);
	struct rusage usage;
	OK(getrusage(RUSAGE_SELF, &usage));
	CHECK(usage.ru_maxrss > 28 * 1024);
	CHECK(atol(field_of("/proc/self/status", "VmSize")) > 64 * 1024);
}

TEST(descriptor_links_lead_to_the_open_file)
{
	int fd = OK(open("file", O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)), ends[2];
	const char *link = formatted("/proc/self/fd/%d", fd), *info = formatted("/proc/self/fdinfo/%d", fd);
	struct stat status;
	OK(write(fd, "text", 4));
	OK(unlink("file"));
	SAME_STRING(target_of(link), formatted("%s/file (deleted)", target_of("/proc/self/cwd")));
	SAME_STRING(text_of(link), "text");
	SAME_STRING(field_of(info, "pos"), "4");
	SAME_STRING(field_of(info, "flags"), "02102002");
	OK(close(fd));
	FAILS(lstat(link, &status), ENOENT);

	OK(pipe(ends));
	link = formatted("/proc/self/fd/%d", ends[0]);
	OK(fstat(ends[0], &status));
	SAME_STRING(target_of(link), formatted("pipe:[%lu]", status.st_ino));
	OK(lstat(link, &status));
	EQUAL(status.st_mode, S_IFLNK | 0500);
	CHECK(lists("/proc/self/fd", formatted("%d", ends[1])));
}

TEST(the_other_links_lead_to_the_program_and_its_directories)
{
	struct stat one, other;
	char magic[SELFMAG];
	SAME_STRING(target_of("/proc/self/cwd"), get_current_dir_name());
	SAME_STRING(target_of("/proc/self/root"), "/");
	OK(stat("/proc/self/root/..", &one));
	OK(stat("/", &other));
	CHECK(one.st_ino == other.st_ino && one.st_dev == other.st_dev);
	OK(read(OK(open("/proc/self/exe", O_RDONLY)), magic, sizeof magic));
	CHECK(!memcmp(magic, ELFMAG, SELFMAG) && strstr(target_of("/proc/self/exe"), "/procfs"));
}

static size_t read_whole(const char *path, void *bytes, size_t size)
{
	return OK(read(OK(open(path, O_RDONLY)), bytes, size));
}

TEST(cmdline_and_environ_are_what_exec_was_given)
{
	char text[64];
	int ends[2];
	OK(pipe2(ends, O_CLOEXEC));
	pid_t child = SPAWN(execle("/bin/sleep", "sleep", "100", NULL, (char *[]){ "A=1", "B=2", NULL }));
	OK(close(ends[1]));
	OK(read(ends[0], text, 1));
	await_state(child, 'S');
	EQUAL(read_whole(formatted("/proc/%d/cmdline", child), text, sizeof text), sizeof "sleep 100");
	CHECK(!memcmp(text, "sleep\000100", sizeof "sleep 100"));
	EQUAL(read_whole(formatted("/proc/%d/environ", child), text, sizeof text), sizeof "A=1 B=2");
	CHECK(!memcmp(text, "A=1\0B=2", sizeof "A=1 B=2"));
	OK(kill(child, SIGKILL));
}

TEST(auxv_ends_with_its_terminator)
{
	Elf64_auxv_t entries[64];
	size_t count = read_whole("/proc/self/auxv", entries, sizeof entries) / sizeof *entries, i = 0;
	EQUAL(entries[count - 1].a_type, AT_NULL);
	while (entries[i].a_type != AT_ENTRY)
		CHECK(++i < count);
	EQUAL(entries[i].a_un.a_val, getauxval(AT_ENTRY));
}

TEST(maps_names_each_mapping)
{
	int fd = OK(open("file", O_RDWR | O_CREAT, 0600));
	char *at = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 2 * PAGE);
	char *maps = text_of("/proc/self/maps");
	char *line = strstr(maps, formatted("%lx-%lx r--s 00002000 ", (long)at, (long)at + PAGE));
	CHECK(line && strstr(maps, " [stack]\n") && strstr(maps, " [heap]\n"));
	CHECK(strstr(maps, formatted("\n%lx-", getauxval(AT_SYSINFO_EHDR))));
	SAME_STRING(strtok(line + 73, "\n"), formatted("%s/file", get_current_dir_name()));
	CHECK(strstr(text_of("/proc/self/smaps"), "/file\nSize:                  4 kB\n"));
}

TEST(mem_writes_through_protection)
{
	char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), text[4];
	int fd = OK(open("/proc/self/mem", O_RDWR));
	EQUAL(pwrite(fd, "abc", 4, (off_t)page), 4);
	SAME_STRING(page, "abc");
	EQUAL(pread(fd, text, 4, (off_t)page), 4);
	SAME_STRING(text, "abc");
	FAILS(pread(fd, text, 4, (off_t)bad_address), EIO);
}

TEST(mem_is_empty_after_an_exec)
{
	int ends[2];
	char byte;
	OK(pipe2(ends, O_CLOEXEC));
	pid_t child = SPAWN(raise(SIGSTOP); execl("/bin/sleep", "sleep", "100", NULL));
	OK(waitpid(child, NULL, WUNTRACED));
	int fd = OK(open(formatted("/proc/%d/mem", child), O_RDONLY));
	OK(close(ends[1]));
	OK(kill(child, SIGCONT));
	OK(read(ends[0], &byte, 1));
	await_state(child, 'S');
	EQUAL(pread(fd, &byte, 1, (off_t)&byte), 0);
	OK(kill(child, SIGKILL));
}

ROOT_TEST(a_stranger_cannot_look_inside)
{
	pid_t parent = getppid();
	become(5);
	for (const char *const *name = (const char *const[]){ "environ", "maps", "mem", "fd", "exe", "cwd",
							      "root", "ns/uts", NULL };
	     *name; name++)
		FAILS(open(formatted("/proc/%d/%s", parent, *name), O_RDONLY), EACCES);
	EQUAL(stat_field(formatted("/proc/%d/stat", parent), 28), 0);
	CHECK(lists("/proc/self/fd", "2"));
}

TEST(a_file_is_made_anew_from_its_start)
{
	int fd = OK(open("/proc/self/oom_score_adj", O_RDWR));
	char text[8] = { 0 };
	OK(write(fd, "999", 3));
	EQUAL(pread(fd, text, 1, 0), 1);
	EQUAL(pread(fd, text + 1, 7, 1), 3);
	SAME_STRING(text, "999\n");
	OK(write(fd, "1000\n", 5));
	FAILS(write(fd, "1001", 4), EINVAL);
	OK(pread(fd, text, 7, 0));
	SAME_STRING(text, "1000\n");
	CHECK(atoi(text_of("/proc/self/oom_score")) >= 1000);
}

TEST(the_present_cpu_shows_everywhere)
{
	int cpu = OK(sched_getcpu());
	cpu_set_t allowed;
	OK(sched_getaffinity(0, sizeof allowed, &allowed));
	CHECK(CPU_ISSET(cpu, &allowed) && cpu < get_nprocs_conf() && CPU_COUNT(&allowed) <= get_nprocs());
	CHECK(strstr(text_of("/proc/cpuinfo"), formatted("processor\t: %d\n", cpu)));
	CHECK(strstr(text_of("/proc/cpuinfo"), " sse2 "));
	CHECK(strstr(text_of("/proc/stat"), formatted("\ncpu%d ", cpu)));
	CHECK(lists("/sys/devices/system/cpu", formatted("cpu%d", cpu)));
	SAME_STRING(text_of(formatted("/sys/devices/system/cpu/cpu%d/cache/index0/level", cpu)), "1\n");
}

TEST(the_system_files_parse)
{
	struct statfs status;
	double load;
	int running, total, last;
	OK(statfs("/proc", &status));
	EQUAL(status.f_type, 0x9fa0);
	EQUAL(sscanf(text_of("/proc/loadavg"), "%lf %*f %*f %d/%d %d", &load, &running, &total, &last), 4);
	CHECK(running >= 1 && total >= 2);
	CHECK(labs(atol(strstr(text_of("/proc/stat"), "btime") + 5) + atol(text_of("/proc/uptime")) -
		   time(NULL)) < 10);
	CHECK(strstr(text_of("/proc/mounts"), " /proc proc ") &&
	      strstr(text_of("/proc/self/mountinfo"), " - proc "));
	CHECK(strstr(text_of("/proc/filesystems"), "nodev\tproc\n"));
	SAME_STRING(text_of("/proc/sys/kernel/random/boot_id"), text_of("/proc/sys/kernel/random/boot_id"));
	CHECK(strcmp(text_of("/proc/sys/kernel/random/uuid"), text_of("/proc/sys/kernel/random/uuid")) != 0);
	CHECK(open("/proc/sys/kernel/ostype", O_WRONLY) < 0);
}

SANDBOX_TEST(only_the_sandbox_shows)
{
	SAME_STRING(text_of("/proc/1/comm"), "init\n");
	SAME_STRING(text_of("/proc/1/mountinfo"), text_of("/proc/self/mountinfo"));
	SAME_STRING(text_of("/proc/cmdline"), "\n");
	SAME_STRING(text_of("/proc/kallsyms"), "");
	CHECK(!lists("/proc", "kcore") && !lists("/sys", "firmware"));
	CHECK(!strstr(text_of("/proc/self/maps"), "stub"));
}

TEST(locks_lists_a_held_lock)
{
	int fd = OK(creat("file", 0600));
	struct stat status;
	OK(fstat(fd, &status));
	OK(dup(fd));
	OK(fcntl(fd, F_SETLK, &(struct flock){ F_WRLCK, SEEK_SET, 3, 4 }));
	const char *wanted = formatted(": POSIX  ADVISORY  WRITE %d ", getpid()),
		   *line = strstr(text_of("/proc/locks"), wanted);
	CHECK(line && strstr(line, formatted(":%lu 3 6\n", status.st_ino)) && !strstr(line + 1, wanted));
}

TEST(io_counts_what_was_written)
{
	int fd = OK(creat("file", 0600));
	if (access("/proc/self/io", F_OK))
		test_skip("no I/O accounting here");
	long before = atol(field_of("/proc/self/io", "wchar"));
	OK(write(fd, "hello", 5));
	EQUAL(atol(field_of("/proc/self/io", "wchar")), before + 5);
}

TEST_NEEDING(the_pipe_limit_can_be_lowered, NEEDS_ROOT | NEEDS_SANDBOX)
{
	const char *path = "/proc/sys/fs/pipe-max-size", *old = text_of(path);
	int ends[2];
	OK(put_text(path, "8192"));
	int status = wait_for(SPAWN(become(5); OK(pipe(ends)); EQUAL(fcntl(ends[0], F_GETPIPE_SZ), 8192);
				    FAILS(fcntl(ends[0], F_SETPIPE_SZ, 8193), EPERM)));
	OK(put_text(path, old));
	EQUAL(status, 0);
}

TEST(a_sleep_is_a_voluntary_switch)
{
	long before = atol(field_of("/proc/self/status", "voluntary_ctxt_switches"));
	OK(usleep(20000));
	CHECK(atol(field_of("/proc/self/status", "voluntary_ctxt_switches")) > before);
}

TEST(a_thread_lists_its_children)
{
	const char *path = formatted("/proc/self/task/%d/children", getpid());
	if (access(path, R_OK))
		test_skip("needs /proc/PID/task/TID/children");
	SAME_STRING(text_of(path), "");
	pid_t child = SPAWN();
	SAME_STRING(text_of(path), formatted("%d ", child));
	EQUAL(wait_for(child), 0);
}
