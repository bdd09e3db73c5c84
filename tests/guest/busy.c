/* Calls behave the same once a process has made many, and the kernel has begun to use the fast path. */
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "tests/guest/harness.h"

#define PAGE 4096L

static void warm_up(void)
{
	for (int i = 0; i < 2000; i++)
		getppid();
}

/* A page that nothing follows. */
static char *lone_page(void)
{
	char *map =
		(char *)OK(mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	OK(mprotect(map + PAGE, PAGE, PROT_NONE));
	return map;
}

TEST(bad_pointers_are_still_efault)
{
	struct stat status;
	char *page = lone_page();
	int fd = OK(open("file", O_CREAT | O_RDWR, 0600));
	warm_up();
	FAILS(write(fd, bad_address, 10), EFAULT);
	FAILS(stat(bad_address, &status), EFAULT);
	FAILS(stat(".", bad_address), EFAULT);
	FAILS(stat(".", (void *)(page + PAGE - 8)), EFAULT);
	FAILS(stat(memset(page + PAGE - 4, 'x', 4), &status), EFAULT);
	OK(stat(memcpy(page + PAGE - 5, "file", 5), &status));
}

TEST(every_size_arrives_whole)
{
	static char out[20000], in[sizeof out];
	int ends[2];
	OK(pipe(ends));
	warm_up();
	for (size_t size = 1; size < sizeof out; size += 1 + size / 20) {
		memset(out, (int)size, size);
		in[size] = 'x';
		EQUAL(write(ends[1], out, size), size);
		EQUAL(read(ends[0], in, sizeof in), size);
		CHECK(!memcmp(in, out, size) && in[size] == 'x');
	}
}

static volatile sig_atomic_t ticks;

static void tick(int signo)
{
	int saved = errno;
	struct stat status;
	ticks += !stat(".", &status);
	errno = saved;
}

static void *echo(void *fds)
{
	for (long value; read(((int *)fds)[0], &value, sizeof value) > 0;)
		OK(write(((int *)fds)[1], &value, sizeof value));
	return NULL;
}

TEST(blocking_calls_lose_nothing_under_a_storm_of_signals)
{
	int there[2], back[2];
	pthread_t thread;
	OK(pipe(there));
	OK(pipe(back));
	EQUAL(pthread_create(&thread, NULL, echo, (int[]){ there[0], back[1] }), 0);
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick, .sa_flags = SA_RESTART }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 300 }, { 0, 300 } }, NULL));
	for (long sent = 0, got; sent < 3000 || ticks < 200; sent++) {
		EQUAL(write(there[1], &sent, sizeof sent), sizeof sent);
		EQUAL(read(back[0], &got, sizeof got), sizeof got);
		EQUAL(got, sent);
	}
	close(there[1]);
	EQUAL(pthread_join(thread, NULL), 0);
}

TEST(fork_gets_through_a_storm_of_signals)
{
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick, .sa_flags = SA_RESTART }, NULL));
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL));
	for (int i = 0; i < 20; i++)
		EQUAL(wait_for(SPAWN(_exit(i))), i);
}

TEST(a_vfork_parent_outlives_a_child_that_is_killed_in_a_call)
{
	warm_up();
	pid_t child = vfork();
	if (!child) {
		ualarm(5000, 0);
		_exit(poll(NULL, 0, -1));
	}
	EQUAL(wait_for(child), 128 + SIGALRM);
}

static void note_cleanup(void *flag)
{
	*(bool *)flag = true;
}

static void *call_for_ever(void *flag)
{
	char byte;
	pthread_cleanup_push(note_cleanup, flag);
	int fd = OK(open("/dev/zero", O_RDONLY));
	while (read(fd, &byte, 1) == 1)
		;
	pthread_cleanup_pop(false);
	return NULL;
}

TEST(a_busy_thread_can_be_cancelled)
{
	warm_up();
	for (int round = 0; round < 50; round++) {
		pthread_t thread;
		bool cleaned = false;
		EQUAL(pthread_create(&thread, NULL, call_for_ever, &cleaned), 0);
		usleep(500);
		EQUAL(pthread_cancel(thread), 0);
		EQUAL(pthread_join(thread, NULL), 0);
		CHECK(cleaned);
	}
}

/* An absolute name, which a stub could come to refuse by itself. */
static const char *here(const char *name)
{
	static char path[PATH_MAX];
	CHECK(getcwd(path, sizeof path / 2));
	snprintf(path + strlen(path), sizeof path / 2, "/%s", name);
	return path;
}

static void look_often(const char *path, int error)
{
	struct stat status;
	for (int i = 0; i < 10; i++) {
		FAILS(stat(path, &status), error);
		FAILS(access(path, F_OK), error);
		FAILS(open(path, O_RDONLY), error);
	}
}

TEST(a_missing_name_is_found_once_a_link_on_its_way_changes)
{
	warm_up();
	OK(symlink("/usr/lib", "link"));
	look_often(here("link/env"), ENOENT);
	EQUAL(wait_for(SPAWN(OK(symlink("/usr/bin", "other")), OK(rename("other", "link")))), 0);
	OK(access(here("link/env"), F_OK));
}

TEST(a_dangling_link_is_missing_only_to_those_who_follow_it)
{
	struct stat status;
	warm_up();
	OK(symlink("/usr/no such name", "link"));
	look_often(here("link"), ENOENT);
	OK(lstat(here("link"), &status));
	FAILS(open(here("link"), O_RDONLY | O_NOFOLLOW), ELOOP);
}

TEST(a_directory_that_was_no_link_can_become_one)
{
	char text[8];
	warm_up();
	OK(mkdir("name", 0700));
	for (int i = 0; i < 10; i++)
		FAILS(readlink(here("name"), text, sizeof text), EINVAL);
	OK(rmdir("name"));
	FAILS(readlink(here("name"), text, sizeof text), ENOENT);
	OK(symlink("abc", "name"));
	EQUAL(readlink(here("name"), text, sizeof text), 3);
}

static const char *missing_in_directory(void)
{
	warm_up();
	OK(mkdir("dir", 0700));
	OK(symlink("/usr/no such name", "dir/link"));
	look_often(here("dir/link"), ENOENT);
	return here("dir/link");
}

TEST(a_missing_name_is_denied_once_its_directory_is_closed)
{
	if (!geteuid())
		test_skip("root may search any directory");
	const char *path = missing_in_directory();
	OK(chmod("dir", 0));
	look_often(path, EACCES);
	OK(chmod("dir", 0700));
}

ROOT_TEST(a_missing_name_is_denied_to_another_user)
{
	const char *path = missing_in_directory();
	EQUAL(wait_for(SPAWN(OK(setuid(1234)), look_often(path, EACCES))), 0);
}

ROOT_TEST(a_missing_name_is_found_under_a_new_mount)
{
	const char *path = missing_in_directory();
	OK(unshare(CLONE_NEWNS));
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	OK(mount("none", "dir", "tmpfs", 0, NULL));
	OK(mkdir("dir/link", 0700));
	OK(access(path, F_OK));
}

ROOT_TEST(a_missing_name_is_found_under_a_new_root)
{
	warm_up();
	OK(mkdir("usr", 0700));
	OK(mkdir("usr/no such name", 0700));
	look_often("/usr/no such name", ENOENT);
	OK(chroot("."));
	OK(access("/usr/no such name", F_OK));
}

TEST(a_filter_sees_a_call_that_failed_before)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const char *path = missing_in_directory();
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code }));
	FAILS(open(path, O_RDONLY), EDOM);
}

TEST(a_heap_that_regrows_is_zeroed_every_time)
{
	warm_up();
	OK(sbrk(PAGE - (intptr_t)sbrk(0) % PAGE));
	char *start = sbrk(0);
	for (long round = 0; round < 200; round++) {
		long size = (1 + round * 7 % 50 + (round % 61 ? 0 : 400)) * PAGE;
		OK(sbrk(size));
		CHECK(!start[0] && !memcmp(start, start + 1, size - 1));
		memset(start, 1, size);
		OK(sbrk(-size / PAGE / 2 * PAGE));
		OK(brk(start));
	}
}

/* Returns the break. */
static char *shrink_heap_often(void)
{
	warm_up();
	OK(sbrk(PAGE - (intptr_t)sbrk(0) % PAGE));
	for (int round = 0; round < 100; round++) {
		OK(sbrk(16 * PAGE));
		OK(sbrk(-16 * PAGE));
	}
	return sbrk(0);
}

TEST(a_heap_that_has_shrunk_regrows_once_it_is_locked)
{
	shrink_heap_often();
	if (mlockall(MCL_CURRENT | MCL_ONFAULT))
		test_skip("too little memory may be locked");
	OK(sbrk(PAGE));
}

TEST(what_a_heap_has_given_back_is_free_for_a_mapping_that_it_then_respects)
{
	char *place = shrink_heap_often() + 4 * PAGE;
	EQUAL(mmap(place, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), place);
	*place = 1;
	FAILS(sbrk(8 * PAGE), ENOMEM);
	EQUAL(*place, 1);
}

/* As Go's runtime makes its calls: the number is in place, and no instruction has room for a long jump. */
long call_as_go_does(long number, long a, long b, long c);
__asm__(".p2align 6\n"
	"call_as_go_does: mov %rdi, %rax\n"
	"	mov %rsi, %rdi\n"
	"	mov %rdx, %rsi\n"
	"	mov %rcx, %rdx\n"
	"	syscall\n"
	"	cmp $-4095, %rax\n"
	"	ret\n"
	"	.fill 32, 1, 0xcc\n");

static void *seek_often(void *unused)
{
	int fd = OK(open(".", O_TMPFILE | O_RDWR, 0600));
	for (long i = 0; i < 20000; i++) {
		EQUAL(call_as_go_does(SYS_lseek, fd, 1, SEEK_CUR), i + 1);
		if (i % 1000 == 0) /* a call that the fast path turns back */
			EQUAL(call_as_go_does(SYS_alarm, 0, 0, 0), 0);
	}
	return NULL;
}

TEST(a_programs_own_calls_run_once_each_in_every_thread_and_child)
{
	pthread_t threads[3];
	for (int i = 0; i < 3; i++)
		EQUAL(pthread_create(&threads[i], NULL, seek_often, NULL), 0);
	for (int i = 0; i < 3; i++)
		EQUAL(pthread_join(threads[i], NULL), 0);
	EQUAL(wait_for(SPAWN(seek_often(NULL))), 0);
}

TEST(a_programs_own_calls_keep_the_flags_for_it)
{
	for (int i = 0; i < 2000; i++) {
		bool carry;
		long result;
		__asm__ volatile("stc; mov $110, %%eax; syscall"
				 : "=a"(result), "=@ccc"(carry)
				 :
				 : "rcx", "r11");
		CHECK(carry && result == getppid());
	}
}

/* The last five bytes of the store before the call also spell `mov $1, %eax`. Returns what was stored. */
int store_and_call(long number);
__asm__(".p2align 7\n"
	"	.fill 32, 1, 0xcc\n"
	"store_and_call: andl $0, -72(%rsp)\n"
	"	mov %rdi, %rax\n"
	"	movl $1, -72(%rsp)\n"
	"	syscall\n"
	"	mov -72(%rsp), %eax\n"
	"	ret\n"
	"	.fill 32, 1, 0xcc\n");

TEST(a_store_just_before_a_programs_own_call_always_happens)
{
	for (int i = 0; i < 2000; i++)
		EQUAL(store_and_call(SYS_getppid), 1);
}

static int counter_in_data = 1;

/* A small process may be copied in another way, once a few have come and gone. */
TEST(every_child_of_many_sees_all_of_its_parents_memory_and_no_more)
{
	char *guarded = (char *)OK(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	int *shared = (int *)OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	char *omitted = (char *)OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	char on_stack[3 * PAGE];
	strcpy(guarded + PAGE - 2, "g");
	OK(mprotect(guarded, PAGE, PROT_READ));
	OK(madvise(omitted, PAGE, MADV_DONTFORK));
	warm_up();
	for (int i = 0; i < 20; i++) {
		counter_in_data = i;
		memset(on_stack, i, sizeof on_stack);
		pid_t child = SPAWN({
			CHECK(counter_in_data == i && on_stack[2 * PAGE] == i && guarded[PAGE - 2] == 'g');
			FAILS(getcwd(omitted, PAGE) ? 0 : -1, EFAULT);
			counter_in_data = -1;
			++*shared;
			*(volatile char *)guarded = 1;
		});
		EQUAL(wait_for(child), 128 + SIGSEGV);
		CHECK(counter_in_data == i && *shared == i + 1);
	}
}

TEST(every_child_of_many_sees_later_changes_to_a_file_that_it_maps_privately)
{
	int fd = OK(open("file", O_CREAT | O_RDWR, 0600));
	OK(ftruncate(fd, PAGE));
	volatile char *map = (char *)OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));
	for (char i = 1; i < 20; i++)
		EQUAL(wait_for(SPAWN(OK(pwrite(fd, &i, 1, 0)), EQUAL(*map, i))), 0);
}

TEST(signals_reach_a_program_that_only_repeats_a_failing_call)
{
	warm_up();
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick }, NULL));
	for (int round = 1; round <= 2000; round++) {
		OK(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL));
		while (ticks < round)
			FAILS(access("/usr/no such name", F_OK), ENOENT);
	}
}
