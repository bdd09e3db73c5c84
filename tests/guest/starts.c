/* A program that has started many times, and whose start the sandbox predicts, still gets what it asks for.
 */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "platform/stub/cache.h"
#include "tests/guest/files.h"

enum { RUNS = 16 };

static const char *const relocated = "in the part that the loader protects";
static int untouched = 7;

static char *map_file(const char *path, size_t size)
{
	int fd = OK(open(path, O_RDONLY));
	char *map = (char *)OK(mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0));
	OK(close(fd));
	return map;
}

/* As a loader does: one mapping for the whole, and then another over a part of it. */
static void map_in_two_steps(const char *path, bool second)
{
	char *map = map_file(path, 2L * PAGE);
	if (second)
		OK(mmap(map + PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	else
		getppid();
	EQUAL(map[PAGE], second ? 0 : 'b');
}

/* The stub counts the memory calls that it has answered. This claims more of them, or fewer. */
static void map_after_forging(const char *path)
{
	char *slot;
	__asm__ volatile("rdgsbase %0" : "=r"(slot));
	if (slot)
		((struct stub_cache *)(slot + SLOT_CACHE))->steps_done = getpid() % 2 ? UINT32_MAX : 0;
	getppid();
	map_in_two_steps(path, false);
}

static uint64_t canary(void)
{
	uint64_t value;
	__asm__("mov %%fs:0x28, %0" : "=r"(value));
	return value;
}

/* A mutex records its owner by the id that libc keeps. */
static void check_identity(void)
{
	pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	EQUAL(pthread_mutex_lock(&mutex), 0);
	EQUAL(mutex.__data.__owner, gettid());
	EQUAL(canary() >> 8, *(uint64_t *)getauxval(AT_RANDOM) >> 8);
	void *head = NULL;
	OK(syscall(SYS_get_robust_list, 0, &head, &(size_t){ 0 }));
	CHECK(head);
	EQUAL(wait_for(SPAWN(SAME_STRING(relocated, "in the part that the loader protects"))), 0);
}

static void leave_traces(void)
{
	static volatile char zeroed[3 * PAGE];
	volatile char *heap = sbrk(PAGE), *stack = (char *)__builtin_frame_address(0) - 16L * PAGE;
	CHECK(!zeroed[PAGE] && !heap[PAGE - 1] && !*stack);
	zeroed[PAGE] = heap[PAGE - 1] = *stack = 1;
}

static void act(const char *role, const char *path)
{
	uint64_t random;
	if (!strcmp(role, "first byte"))
		_exit(*map_file(path, PAGE));
	if (!strcmp(role, "mapped"))
		_exit(!!strstr(text_of("/proc/self/maps"), path));
	if (!strcmp(role, "write relocated"))
		*(const char *volatile *)&relocated = NULL;
	if (!strcmp(role, "data"))
		_exit(untouched++);
	if (!strcmp(role, "random"))
		EQUAL(write(STDOUT_FILENO, &random, OK(getrandom(&random, sizeof random, 0))), sizeof random);
	if (!strcmp(role, "forge count"))
		map_after_forging(path);
	if (!strcmp(role, "identity"))
		check_identity();
	if (!strcmp(role, "canary"))
		EQUAL(write(STDOUT_FILENO, &(uint64_t){ canary() }, sizeof(uint64_t)), sizeof(uint64_t));
	if (!strcmp(role, "leave traces"))
		leave_traces();
	if (strstr(role, "step"))
		map_in_two_steps(path, !strcmp(role, "two steps"));
}

/* A process that is run with START_ROLE set acts before it has made any other call. */
__attribute__((constructor)) static void play_role(void)
{
	const char *role = getenv("START_ROLE");
	if (!role)
		return;
	act(role, getenv("START_FILE"));
	_exit(0);
}

static int start(const char *role)
{
	char *environment[] = { formatted("START_ROLE=%s", role),
				formatted("START_FILE=%s/f", get_current_dir_name()), NULL };
	return wait_for(SPAWN(execve("/proc/self/exe", (char *[]){ "starts", NULL }, environment)));
}

static void start_often(const char *role, int status)
{
	for (int i = 0; i < RUNS; i++)
		EQUAL(start(role), status);
}

TEST(a_start_sees_the_files_as_they_are_now)
{
	close(file_with("f", "a"));
	start_often("first byte", 'a');
	close(file_with("new", "b"));
	OK(rename("new", "f"));
	EQUAL(start("first byte"), 'b');
	OK(put_text("f", "c"));
	EQUAL(start("first byte"), 'c');
}

TEST(a_start_has_no_mapping_that_it_did_not_ask_for)
{
	close(file_with("f", "a"));
	start_often("first byte", 'a');
	start_often("mapped", 0);
}

TEST(a_start_that_stops_halfway_has_its_first_mapping_whole)
{
	int fd = file_with("f", "a");
	EQUAL(pwrite(fd, "b", 1, PAGE), 1);
	start_often("two steps", 0);
	start_often("one step", 0);
}

SANDBOX_TEST(a_start_that_forges_its_count_of_steps_spoils_no_other)
{
	int fd = file_with("f", "a");
	EQUAL(pwrite(fd, "b", 1, PAGE), 1);
	for (int i = 0; i < RUNS; i++) {
		start_often("two steps", 0);
		int status = start("forge count");
		CHECK(!status || status == 128 + SIGSEGV);
	}
}

TEST(relocated_data_is_read_only_from_the_first_instruction)
{
	start_often("write relocated", 128 + SIGSEGV);
}

TEST(each_start_has_fresh_data)
{
	start_often("data", 7);
}

static void expect_all_to_differ(const char *role)
{
	uint64_t seen[RUNS];
	struct ends ends = pipe_with(0);
	EQUAL(wait_for(SPAWN(dup2(ends.out, STDOUT_FILENO); start_often(role, 0))), 0);
	EQUAL(read(ends.in, seen, sizeof seen), sizeof seen);
	for (int i = 0; i < RUNS; i++)
		for (int j = 0; j < i; j++)
			CHECK(seen[i] != seen[j]);
}

TEST(each_start_has_random_bytes_of_its_own)
{
	expect_all_to_differ("random");
}

TEST(each_start_knows_its_own_thread)
{
	start_often("identity", 0);
}

TEST(each_start_has_fresh_memory)
{
	start_often("leave traces", 0);
}

TEST(each_start_has_a_canary_of_its_own)
{
	expect_all_to_differ("canary");
}

static const char *output_of(char *const *arguments, char *const *environment)
{
	struct ends ends = pipe_with(0);
	pid_t child = SPAWN(dup2(ends.out, STDOUT_FILENO); execve(arguments[0], arguments, environment));
	EQUAL(wait_for(child), 0);
	const char *output = got(ends.in);
	OK(close(ends.in) | close(ends.out));
	return output;
}

TEST(each_start_has_its_own_arguments_and_variables)
{
	for (int i = 0; i < 4 * RUNS; i++) {
		char *word = formatted("%0*d", 1 + i % 7 * 3, i), *extra = i % 5 ? NULL : "extra";
		char *arguments[] = { "/bin/sh", "-c", "echo $0 $# $A", word, extra, NULL };
		char *environment[] = { formatted("A=%s", word), i % 9 ? NULL : "B=1", NULL };
		SAME_STRING(output_of(arguments, environment), formatted("%s %d %s\n", word, !!extra, word));
	}
}

TEST(each_start_obeys_the_loaders_variables)
{
	char *arguments[] = { "/bin/sh", "-c", "cat /proc/$$/maps | grep -c libm.so; true", NULL };
	for (int i = 0; i < RUNS; i++)
		SAME_STRING(output_of(arguments, (char *[]){ "XX_PRELOAD=libm.so.6", NULL }), "0\n");
	CHECK(strcmp(output_of(arguments, (char *[]){ "LD_PRELOAD=libm.so.6", NULL }), "0\n"));
}

TEST(a_start_finds_a_library_that_has_just_appeared)
{
	char *here = get_current_dir_name();
	char *arguments[] = { "/bin/sh", "-c", formatted("grep -c %s /proc/$$/maps; true", here), NULL };
	char *environment[] = { formatted("LD_LIBRARY_PATH=%s", here), NULL };
	for (int i = 0; i < RUNS; i++)
		SAME_STRING(output_of(arguments, environment), "0\n");
	Dl_info libc;
	CHECK(dladdr(gnu_get_libc_version(), &libc));
	output_of((char *[]){ "/bin/sh", "-c", "cp \"$0\" . && echo", (char *)libc.dli_fname, NULL },
		  environ);
	CHECK(strcmp(output_of(arguments, environment), "0\n"));
}

TEST(a_process_that_has_just_been_started_shows_its_arguments)
{
	for (int i = 0; i < RUNS; i++) {
		struct ends ends = pipe_with(O_CLOEXEC);
		pid_t child = SPAWN(execl("/bin/sleep", "sleep", "100", NULL));
		OK(close(ends.out));
		EQUAL(read(ends.in, &(char){ 0 }, 1), 0);
		const char *shown;
		do /* Linux closes descriptors a little before it writes the stack */
			shown = text_of(formatted("/proc/%d/cmdline", child));
		while (!*shown || strstr(shown, "starts"));
		SAME_STRING(shown, "sleep");
		OK(kill(child, SIGKILL) | close(ends.in));
		wait_for(child);
	}
}

ROOT_TEST(a_start_is_made_with_its_own_rights)
{
	close(file_with("f", "a"));
	OK(chmod("f", 0600));
	start_often("first byte", 'a');
	become(1000);
	close(STDERR_FILENO);
	CHECK(start("first byte") != 'a');
}
