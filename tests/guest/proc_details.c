/* The finer parts of /proc: what a task waits in, its mappings' files, its I/O, and the mount options. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/guest/proc_text.h"

static pid_t start_sleeper(void)
{
	pid_t child = OK(fork());
	if (!child) {
		syscall(SYS_nanosleep, &(struct timespec){ 1000 }, NULL);
		_exit(0);
	}
	await_state(child, 'S');
	return child;
}

TEST(a_sleeping_task_shows_its_call)
{
	pid_t child = start_sleeper();
	EQUAL(strtol(text_of(formatted("/proc/%d/syscall", child)), NULL, 10), SYS_nanosleep);
	CHECK(strstr(text_of(formatted("/proc/%d/wchan", child)), "nanosleep"));
	OK(kill(child, SIGKILL));
}

TEST(a_mapping_has_a_link_to_its_file)
{
	char *at = mmap(NULL, 8192, PROT_READ, MAP_SHARED, OK(memfd_create("mapped", 0)), 0);
	CHECK(at != MAP_FAILED);
	const char *link = formatted("/proc/self/map_files/%lx-%lx", (long)at, (long)at + 8192);
	SAME_STRING(target_of(link), "/memfd:mapped (deleted)");
	char text[64];
	FAILS(readlink(formatted("/proc/self/map_files/%lx-%lx", (long)at, (long)at + 4096), text,
		       sizeof text),
	      ENOENT);
	OK(munmap(at, 8192));
	FAILS(readlink(link, text, sizeof text), ENOENT);
}

static long written_by(const char *task)
{
	return strtol(field_of(formatted("/proc/%s/io", task), "wchar"), NULL, 10);
}

static void *write_some(void *unused)
{
	static const char block[5000];
	EQUAL(write(OK(open("/dev/null", O_WRONLY)), block, sizeof block), sizeof block);
	return (void *)written_by("thread-self"); /* NOLINT(performance-no-int-to-ptr) */
}

TEST(io_is_counted_for_each_thread_and_with_reaped_children)
{
	long before = written_by("self");
	write_some(NULL);
	pthread_t thread;
	void *its_own;
	EQUAL(pthread_create(&thread, NULL, write_some, NULL), 0);
	EQUAL(pthread_join(thread, &its_own), 0);
	EQUAL((long)its_own, 5000);
	if (!OK(fork()))
		_exit(!write_some(NULL));
	OK(wait(NULL));
	EQUAL(written_by("self") - before, 15000);
}

TEST(a_descriptor_lists_its_locks)
{
	int fd = OK(memfd_create("locked", 0));
	OK(flock(fd, LOCK_EX));
	CHECK(strstr(field_of(formatted("/proc/self/fdinfo/%d", fd), "lock"), "FLOCK  ADVISORY  WRITE"));
}

static void mount_own_proc(const char *options)
{
	OK(unshare(CLONE_NEWNS));
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	FAILS(mount("proc", "/proc", "proc", 0, "hidepid=3"), EINVAL);
	OK(mount("proc", "/proc", "proc", 0, options));
	CHECK(strstr(text_of("/proc/self/mountinfo"), options));
}

ROOT_TEST(hidepid_hides_the_processes_of_other_users)
{
	mount_own_proc("hidepid=invisible");
	const char *parent = formatted("/proc/%d", getpid());
	OK(access(parent, F_OK));
	if (!OK(fork())) {
		become(1234);
		OK(access("/proc/self", F_OK));
		FAILS(open(formatted("%s/status", parent), O_RDONLY), ENOENT);
		_exit(0);
	}
	int status;
	OK(wait(&status));
	EQUAL(status, 0);
}

ROOT_TEST(a_proc_can_hold_only_processes)
{
	mount_own_proc("subset=pid");
	FAILS(access("/proc/meminfo", F_OK), ENOENT);
}
