/* Calls that the stub answers from its cache give what Linux gives, whoever changes things in between. */
#include <dirent.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "tests/guest/rounds.h"
#include "tests/guest/turns.h"

/* Reads it often enough for the stub to open it by itself. */
static void expect_text(const char *path, const char *text)
{
	for (int i = 0; i < 4; i++) {
		int fd = OK(open(path, O_RDONLY));
		SAME_STRING(got(fd), text);
		OK(close(fd));
	}
}

TEST(a_write_by_another_process_is_seen_at_once)
{
	share_turn();
	int writer = file_with("f", "old");
	pid_t child = MEANWHILE(put(writer, "newer"));
	expect_text("f", "old");
	int fd = OK(open("f", O_RDONLY));
	EQUAL(size_of("f"), 3);
	pass_turn(1);
	EQUAL(size_of("f"), 5);
	EQUAL(lseek(fd, 0, SEEK_END), 5);
	expect_text("f", "newer");
	EQUAL(wait_for(child), 0);
}

TEST(a_store_through_a_mapping_is_seen_by_a_read)
{
	int fd = file_with("f", "old");
	warm_up();
	expect_text("f", "old");
	char *map = (char *)OK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0));
	expect_text("f", "old");
	*map = 'O';
	expect_text("f", "Old");
}

TEST(a_store_through_a_mapping_shows_in_the_attributes)
{
	struct stat st;
	int fd = file_with("f", "");
	OK(ftruncate(fd, PAGE));
	warm_up();
	char *map = (char *)OK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0));
	*map = 1;
	OK(munmap(map, PAGE));
	EQUAL(lseek(fd, 0, SEEK_END), PAGE);
	OK(fstat(fd, &st));
	CHECK(st.st_blocks);
}

TEST(names_that_another_process_changes_are_seen_at_once)
{
	share_turn();
	OK(mkdir("a", 0700) | mkdir("b", 0700) | symlink("a", "link"));
	close(file_with("a/f", "1"));
	close(file_with("b/f", "22"));
	close(file_with("gone", ""));
	pid_t child =
		MEANWHILE(OK(symlink("b", "new") | rename("new", "link") | rename("a", "c") | unlink("gone"));
			  file_with("made", "333"));
	const char *names[] = { "link/f", "a/f", "c/f", "gone", "made", "b/../a/f" };
	const off_t before[] = { 1, 1, -ENOENT, 0, -ENOENT, 1 },
		    after[] = { 2, -ENOENT, 1, -ENOENT, 3, -ENOENT };
	for (int i = 0; i < 12; i++)
		EQUAL(size_of(names[i % 6]), before[i % 6]);
	pass_turn(1);
	for (int i = 0; i < 6; i++)
		EQUAL(size_of(names[i]), after[i]);
	EQUAL(wait_for(child), 0);
}

TEST(a_relative_path_follows_its_directory)
{
	OK(mkdir("a", 0700) | mkdir("b", 0700));
	close(file_with("a/f", "1"));
	close(file_with("b/f", "22"));
	warm_up();
	struct stat st;
	for (int i = 0; i < 6; i++) {
		int dir = OK(open(i % 2 ? "b" : "a", O_RDONLY));
		EQUAL(OK(fstatat(dir, "f", &st, 0)) + st.st_size, 1 + i % 2);
		OK(fchdir(dir));
		EQUAL(size_of("f"), 1 + i % 2);
		OK(chdir(".."));
		EQUAL(OK(fstatat(dir, "f", &st, 0)) + st.st_size, 1 + i % 2);
		OK(close(dir));
		FAILS(fstatat(dir, "f", &st, 0), EBADF);
	}
}

ROOT_TEST(a_lookup_is_made_again_with_new_rights)
{
	OK(mkdir("private", 0700));
	close(file_with("private/f", "secret"));
	warm_up();
	expect_text("private/f", "secret");
	EQUAL(size_of("private/f") + size_of("private/f"), 12);
	OK(seteuid(1000));
	EQUAL(geteuid(), 1000);
	FAILS(open("private/f", O_RDONLY), EACCES);
	EQUAL(size_of("private/f"), -EACCES);
}

ROOT_TEST(a_file_that_was_closed_does_not_keep_its_mount_busy)
{
	OK(unshare(CLONE_NEWNS) | mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	share_turn();
	OK(mkdir("m", 0700) | mount("none", "m", "tmpfs", 0, NULL));
	close(file_with("m/f", "text"));
	pid_t child = MEANWHILE(OK(umount("m")));
	expect_text("m/f", "text");
	pass_turn(1);
	FAILS(open("m/f", O_RDONLY), ENOENT);
	EQUAL(wait_for(child), 0);
}

TEST(a_watch_hears_of_a_file_that_was_read_before)
{
	share_turn();
	close(file_with("f", "text"));
	int watcher = OK(inotify_init1(IN_NONBLOCK));
	pid_t child = MEANWHILE(OK(inotify_add_watch(watcher, "f", IN_OPEN | IN_ACCESS | IN_CLOSE)));
	expect_text("f", "text");
	pass_turn(1);
	int fd = OK(open("f", O_RDONLY));
	SAME_STRING(got(fd), "text");
	OK(close(fd));
	EQUAL(pending(watcher), 3 * sizeof(struct inotify_event));
	EQUAL(wait_for(child), 0);
}

TEST(a_close_ends_locks_at_once)
{
	share_turn();
	int writer = file_with("f", "text");
	struct flock whole = { .l_type = F_WRLCK };
	pid_t child = MEANWHILE(OK(fcntl(writer, F_SETLK, &whole)));
	expect_text("f", "text");
	OK(fcntl(writer, F_SETLK, &whole));
	OK(close(OK(open("f", O_RDONLY))));
	pass_turn(1);
	EQUAL(wait_for(child), 0);
}

static void *use_descriptor(void *fd)
{
	await_turn(1);
	SAME_STRING(got(*(int *)fd), "cdef");
	EQUAL(dup(0), *(int *)fd + 1);
	OK(close(*(int *)fd));
	*turn = 2;
	return NULL;
}

TEST(threads_share_an_offset_and_a_table)
{
	char two[2];
	pthread_t thread;
	share_turn();
	close(file_with("f", "abcdef"));
	int fd = OK(open("f", O_RDONLY));
	EQUAL(pthread_create(&thread, NULL, use_descriptor, &fd), 0);
	expect_text("f", "abcdef");
	EQUAL(read(fd, two, 1) + read(fd, two, 1), 2);
	OK(close(OK(open("f", O_RDONLY))));
	pass_turn(1);
	FAILS(read(fd, two, 1), EBADF);
	EQUAL(open("f", O_RDONLY), fd);
	EQUAL(pthread_join(thread, NULL), 0);
}

static void *replace_descriptor(void *fd)
{
	int dir = OK(open(".", O_RDONLY)), counter = OK(eventfd(0, 0));
	while (!*turn) {
		OK(dup2(dir, *(int *)fd));
		OK(dup2(counter, *(int *)fd));
	}
	return NULL;
}

TEST(a_directory_can_be_replaced_while_it_is_listed)
{
	static char entries[4 * PAGE];
	pthread_t thread;
	share_turn();
	for (int i = 0; i < 200; i++)
		close(file_with(formatted("%040d", i), ""));
	int fd = OK(open(".", O_RDONLY));
	EQUAL(pthread_create(&thread, NULL, replace_descriptor, &fd), 0);
	for (int i = 0; i < 5000; i++) {
		lseek(fd, 0, SEEK_SET);
		CHECK(syscall(SYS_getdents64, fd, entries, sizeof entries) >= 0 || errno == ENOTDIR);
	}
	*turn = 1;
	EQUAL(pthread_join(thread, NULL), 0);
}

static void *run_script(void *status)
{
	await_turn(1);
	OK(chmod("script", 0755));
	*(int *)status = wait_for(SPAWN(_exit(execl("./script", "script", NULL))));
	*turn = 2;
	return NULL;
}

TEST(one_thread_can_run_what_another_has_just_written)
{
	int status = -1;
	pthread_t thread;
	share_turn();
	EQUAL(pthread_create(&thread, NULL, run_script, &status), 0);
	OK(close(file_with("script", "#!/bin/sh\n")));
	pass_turn(1);
	EQUAL(pthread_join(thread, NULL) + status, 0);
}

TEST(a_child_goes_on_from_its_parents_offset)
{
	char byte;
	close(file_with("f", "abcdef"));
	warm_up();
	expect_text("f", "abcdef");
	int fd = OK(open("f", O_RDONLY));
	EQUAL(read(fd, &byte, 1), 1);
	OK(fcntl(fd, F_SETFD, FD_CLOEXEC));
	EQUAL(wait_for(SPAWN(EQUAL(read(fd, &byte, 1) + byte, 1 + 'b');
			     EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC))),
	      0);
	SAME_STRING(got(fd), "cdef");
}

TEST(an_open_respects_the_limit_on_descriptors)
{
	close(file_with("f", "text"));
	warm_up();
	int lowest = OK(dup(0));
	OK(close(lowest));
	expect_text("f", "text");
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest, lowest }));
	FAILS(open("f", O_RDONLY), EMFILE);
}

TEST(bad_buffers_fail_and_move_nothing)
{
	close(file_with("f", "text"));
	warm_up();
	expect_text("f", "text");
	int fd = OK(open("f", O_RDONLY));
	FAILS(read(fd, bad_address, 4), EFAULT);
	FAILS(fstat(fd, bad_address), EFAULT);
	FAILS(lseek(fd, -1, SEEK_SET), EINVAL);
	FAILS(pread(fd, &(char){ 0 }, 1, -1), EINVAL);
	SAME_STRING(got(fd), "text");
	FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad_address, NULL, 8), EFAULT);
	FAILS(syscall(SYS_rt_sigaction, SIGUSR1, NULL, bad_address, 8), EFAULT);
}

/* No compiler makes such code, so the sandbox leaves it to trap. */
static long call_with_carry(long number, long first, bool *carry)
{
	__asm__ volatile("stc; syscall; setc %1"
			 : "+a"(number), "=q"(*carry)
			 : "D"(first)
			 : "rcx", "r11", "cc");
	return number;
}

static volatile sig_atomic_t handled;

static void count_signal(int signo)
{
	handled++;
}

TEST(a_signal_meets_the_latest_action_and_mask)
{
	share_turn();
	pid_t child = MEANWHILE(kill(getppid(), SIGUSR1); kill(getppid(), SIGUSR2); kill(getppid(), SIGTERM));
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, count_signal);
	signal(SIGTERM, count_signal);
	sigset_t blocked = block_signal(SIGTERM);
	pass_turn(1);
	while (handled < 1)
		continue;
	OK(sigprocmask(SIG_UNBLOCK, &blocked, NULL));
	EQUAL(handled, 2);
	EQUAL(wait_for(child), 0);
}

TEST(a_call_that_traps_keeps_the_flags_while_signals_arrive)
{
	signal(SIGALRM, count_signal);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL));
	for (pid_t self = getpid(); handled < 500;) {
		bool carry, other_carry;
		EQUAL(call_with_carry(SYS_getpid, 0, &carry), self);
		EQUAL(call_with_carry(SYS_close, -1, &other_carry), -EBADF);
		CHECK(carry && other_carry);
	}
}

TEST(a_vector_is_filled_in_order)
{
	char first[3] = "", second[8] = "";
	close(file_with("f", "abcdef"));
	expect_text("f", "abcdef");
	int fd = OK(open("f", O_RDONLY));
	EQUAL(readv(fd, (struct iovec[]){ { first, 2 }, { second, 7 } }, 2), 6);
	SAME_STRING(first, "ab");
	SAME_STRING(second, "cdef");
	EQUAL(lseek(fd, 0, SEEK_CUR), 6);
}

TEST(a_child_is_reaped_by_the_latest_action)
{
	share_turn();
	pid_t child = SPAWN(await_turn(1));
	signal(SIGCHLD, SIG_IGN);
	*turn = 1;
	for (clock_t end = clock() + 1000; clock() < end;)
		for (volatile int i = 0; i < 1000000; i++)
			continue;
	FAILS(waitpid(child, NULL, 0), ECHILD);
}

TEST(a_heap_that_comes_and_goes_is_always_zeroed)
{
	warm_up();
	sbrk(-(intptr_t)sbrk(0) & (PAGE - 1));
	for (int i = 0; i < 100; i++) {
		char *more = (char *)OK(sbrk(3L * PAGE));
		CHECK(!more[0] && !more[3 * PAGE - 1]);
		memset(more, 1, 3L * PAGE);
		EQUAL(sbrk(-3L * PAGE), more + 3L * PAGE);
	}
}

TEST(a_directory_of_files_is_read_as_it_is_now)
{
	enum { COUNT = 200 };
	warm_up();
	for (int i = 0; i < COUNT; i++)
		close(file_with(formatted("%d", i), formatted("%d", i)));
	const char *names[COUNT];
	DIR *dir = opendir(".");
	size_t count = 0;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (*entry->d_name != '.')
			names[count++] = formatted("%s", entry->d_name);
	EQUAL(count, COUNT);
	for (size_t i = 0; i < count; i++) {
		int fd = OK(openat(dirfd(dir), names[i], O_RDONLY));
		SAME_STRING(got(fd), i % 20 == 19 ? "changed" : names[i]);
		OK(close(fd));
		if (i % 20 == 18)
			OK(put_text(names[i + 1], "changed"));
	}
}

/* Random calls, against a model of two files and four descriptors. */

enum { MODEL_FILES = 2, MODEL_FDS = 4, MODEL_BYTES = 80000 };

static struct model_file {
	char bytes[MODEL_BYTES];
	long size;
} model_files[MODEL_FILES];

static struct model_fd {
	int fd;
	struct model_file *file; /* NULL while it is closed */
	long pos;
} model_fds[MODEL_FDS];

static long some_size(void)
{
	return (long)below(below(4) ? 300 : MODEL_BYTES / 2);
}

static void model_read(struct model_fd *m, bool positioned)
{
	static char bytes[MODEL_BYTES];
	long pos = positioned ? some_size() : m->pos, size = some_size();
	long expected = pos >= m->file->size ? 0 : size < m->file->size - pos ? size : m->file->size - pos;
	EQUAL(positioned ? pread(m->fd, bytes, size, pos) : read(m->fd, bytes, size), expected);
	CHECK(!expected || !memcmp(bytes, m->file->bytes + pos, expected));
	m->pos += positioned ? 0 : expected;
}

static void model_change(struct model_file *file, const char *name)
{
	long size = some_size(), pos = some_size();
	int fd = OK(open(name, O_WRONLY));
	if (below(2)) {
		memset(file->bytes + pos, (int)below(256), size);
		EQUAL(pwrite(fd, file->bytes + pos, size, pos), size);
		file->size = size && pos + size > file->size ? pos + size : file->size;
	} else {
		OK(ftruncate(fd, size));
		memset(file->bytes + size, 0, MODEL_BYTES - size);
		file->size = size;
	}
	OK(close(fd));
}

static void model_step(void)
{
	struct model_fd *m = &model_fds[below(MODEL_FDS)];
	size_t which = below(MODEL_FILES), choice = below(40);
	const char *name = which ? "1" : "0";
	struct stat st;
	if (!m->file) {
		*m = (struct model_fd){ OK(open(name, below(4) ? O_RDONLY : O_RDWR)), &model_files[which] };
	} else if (choice < 16) {
		model_read(m, choice < 4);
	} else if (choice < 20) {
		m->pos = some_size();
		EQUAL(lseek(m->fd, m->pos, SEEK_SET), m->pos);
	} else if (choice < 22) {
		EQUAL(lseek(m->fd, 0, SEEK_END), m->pos = m->file->size);
	} else if (choice < 26) {
		EQUAL(OK(fstat(m->fd, &st)) + st.st_size, m->file->size);
	} else if (choice < 30) {
		EQUAL(size_of(name), model_files[which].size);
	} else if (choice < 31) {
		int copy = OK(dup(m->fd));
		OK(close(m->fd));
		m->fd = copy;
	} else if (choice < 32) {
		model_change(&model_files[which], name);
	} else {
		OK(close(m->fd));
		m->file = NULL;
	}
}

static pthread_barrier_t model_barrier;

static void *take_model_turns(void *parity)
{
	seed_with(1 + !!parity);
	for (int round = 0; round < 400; round++) {
		for (uint64_t steps = round % 2 == !!parity ? below(200) : 0; steps; steps--)
			model_step();
		pthread_barrier_wait(&model_barrier);
	}
	return NULL;
}

TEST(random_file_calls_of_two_threads_agree_with_a_model)
{
	pthread_t thread;
	close(file_with("0", ""));
	close(file_with("1", ""));
	pthread_barrier_init(&model_barrier, NULL, 2);
	EQUAL(pthread_create(&thread, NULL, take_model_turns, model_fds), 0);
	take_model_turns(NULL);
	EQUAL(pthread_join(thread, NULL), 0);
}
