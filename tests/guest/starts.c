/* A program that has started many times, and whose start the sandbox predicts, still gets what it asks for.
 */
#include <link.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "tests/guest/files.h"

enum { RUNS = 12 };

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

TEST(relocated_data_is_read_only_from_the_first_instruction)
{
	start_often("write relocated", 128 + SIGSEGV);
}

TEST(each_start_has_fresh_data)
{
	start_often("data", 7);
}

TEST(each_start_has_random_bytes_of_its_own)
{
	uint64_t seen[RUNS];
	struct ends ends = pipe_with(0);
	EQUAL(wait_for(SPAWN(dup2(ends.out, STDOUT_FILENO); start_often("random", 0))), 0);
	EQUAL(read(ends.in, seen, sizeof seen), sizeof seen);
	for (int i = 0; i < RUNS; i++)
		for (int j = 0; j < i; j++)
			CHECK(seen[i] != seen[j]);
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
