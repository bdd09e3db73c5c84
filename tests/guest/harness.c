/* Runs guest tests. Prints a line for each: "pass NAME", "fail NAME" or "skip NAME: why". */
#include "tests/guest/harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/utsname.h>

enum { TIMEOUT_SECONDS = 20, EXIT_SKIPPED = 77 };

void *bad_address = (void *)8;

static struct test *tests, **last_test = &tests;
static const struct test *current;
static pid_t running;

void test_register(struct test *test)
{
	*last_test = test;
	last_test = &test->next;
}

void test_fail(const char *file, int line, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	dprintf(STDERR_FILENO, "%s:%d: ", file, line);
	vdprintf(STDERR_FILENO, format, args);
	dprintf(STDERR_FILENO, "\n");
	va_end(args);
	_exit(1);
}

void test_skip(const char *why)
{
	dprintf(STDOUT_FILENO, "skip %s: %s\n", current->name, why);
	_exit(EXIT_SKIPPED);
}

long test_ok(const char *file, int line, const char *text, long value)
{
	if (value == -1)
		test_fail(file, line, "%s failed: %s", text, strerror(errno));
	return value;
}

void test_equal(const char *file, int line, const char *text, long value, long want)
{
	if (value != want)
		test_fail(file, line, "%s is %ld, not %ld (errno: %s)", text, value, want, strerror(errno));
}

void test_errno(const char *file, int line, const char *text, long value, int want)
{
	if (value != -1 || errno != want)
		test_fail(file, line, "%s gave %ld (%s), not \"%s\"", text, value,
			  value == -1 ? strerror(errno) : "no error", strerror(want));
}

void test_string(const char *file, int line, const char *text, const char *value, const char *want)
{
	if (!value || strcmp(value, want) != 0)
		test_fail(file, line, "%s is \"%s\", not \"%s\"", text, value ?: "(null)", want);
}

int wait_for(pid_t child)
{
	int status;
	OK(TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void on_timeout(int signo)
{
	kill(running, SIGKILL);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	remove(path);
	return 0;
}

static bool in_sandbox(void)
{
	struct utsname system;
	return !uname(&system) && strstr(system.version, "Sentry");
}

static void run_in(const struct test *test, const char *directory)
{
	current = test;
	signal(SIGALRM, SIG_DFL);
	signal(SIGINT, SIG_DFL); /* a shell has its background jobs ignore these two */
	signal(SIGQUIT, SIG_DFL);
	OK(chdir(directory));
	if (test->needs & NEEDS_ROOT && geteuid() != 0)
		test_skip("needs root");
	if (test->needs & NEEDS_SANDBOX && !in_sandbox()) /* it may try what must never work on a host */
		test_skip("needs the sandbox");
	test->run();
}

static bool run(const struct test *test)
{
	char directory[PATH_MAX];
	snprintf(directory, sizeof directory, "%s/guest-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	CHECK(mkdtemp(directory));
	OK(chmod(directory, 0755));
	running = SPAWN(run_in(test, directory));
	alarm(TIMEOUT_SECONDS);
	int status = wait_for(running);
	alarm(0);
	nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	if (status > 128)
		dprintf(STDERR_FILENO, "%s: %s\n", test->name, strsignal(status - 128));
	if (status != EXIT_SKIPPED)
		dprintf(STDOUT_FILENO, "%s %s\n", status ? "fail" : "pass", test->name);
	return !status || status == EXIT_SKIPPED;
}

static const struct test *find(const char *name)
{
	for (const struct test *test = tests; test; test = test->next)
		if (!strcmp(test->name, name))
			return test;
	test_fail(__FILE__, __LINE__, "no test is named %s", name);
}

/* "--warm N" first makes enough calls for the sandbox to take its fast path, and starts this program N more
 * times. By then the sandbox has seen how it starts, and has a start image of it. */
static void warm_up_and_restart(char **argv)
{
	if ((*argv[2])-- == '0')
		return;
	for (int i = 0; i < 300; i++)
		getppid();
	OK(execv(argv[0], argv));
}

int main(int argc, char **argv)
{
	if (argc > 2 && !strcmp(argv[1], "--warm")) {
		warm_up_and_restart(argv);
		argv[2] = argv[0];
		argv += 2;
		argc -= 2;
	}
	if (argc == 2 && !strcmp(argv[1], "--list")) {
		for (const struct test *test = tests; test; test = test->next)
			printf("%s%s%s\n", test->name, test->needs & NEEDS_ROOT ? " root" : "",
			       test->needs & NEEDS_SANDBOX ? " sandbox" : "");
		return 0;
	}
	signal(SIGALRM, on_timeout);
	bool passed = true;
	for (int i = 1; i < argc; i++)
		passed &= run(find(argv[i]));
	for (const struct test *test = tests; argc == 1 && test; test = test->next)
		passed &= run(test);
	return !passed;
}
