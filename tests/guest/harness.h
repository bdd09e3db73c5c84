/* Guest tests: each runs natively and in the sandbox, with the same expectations. Linux is the judge.
 *
 * A program is a family of tests. `PROGRAM --list` names them, `PROGRAM NAME...` runs some and
 * `PROGRAM` all. Each runs in a process and an empty directory of its own, under a timeout. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum test_need {
	NEEDS_ROOT = 1,	   /* the sandbox is started with -u 0; natively, skipped for an ordinary user */
	NEEDS_SANDBOX = 2, /* a deliberate difference from Linux: never run natively */
};

struct test {
	const char *name;
	void (*run)(void);
	int needs;
	struct test *next;
};

void test_register(struct test *test);
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
_Noreturn void test_skip(const char *why);

#define TEST_NEEDING(name, needs)                                      \
	static void name(void);                                        \
	__attribute__((constructor)) static void name##_register(void) \
	{                                                              \
		static struct test test = { #name, name, needs };      \
		test_register(&test);                                  \
	}                                                              \
	static void name(void)
#define TEST(name) TEST_NEEDING(name, 0)
#define ROOT_TEST(name) TEST_NEEDING(name, NEEDS_ROOT)
#define SANDBOX_TEST(name) TEST_NEEDING(name, NEEDS_SANDBOX)

long test_ok(const char *file, int line, const char *text, long value);
void test_equal(const char *file, int line, const char *text, long value, long want);
void test_errno(const char *file, int line, const char *text, long value, int want);
void test_string(const char *file, int line, const char *text, const char *value, const char *want);

#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s is false", #condition))
#define OK(call) test_ok(__FILE__, __LINE__, #call, (long)(call)) /* not -1; yields the result */
#define EQUAL(value, want) test_equal(__FILE__, __LINE__, #value, (long)(value), (long)(want))
#define FAILS(call, want) test_errno(__FILE__, __LINE__, #call, (long)(call), want)
#define SAME_STRING(value, want) test_string(__FILE__, __LINE__, #value, value, want)

/* An address that nothing is mapped at, and that the compiler cannot see through. */
extern void *bad_address;

/* Waits for a child, and gives its exit code, or 128 plus the signal that killed it. */
int wait_for(pid_t child);

/* Runs statements in a child, which exits 0 after them, and yields its pid. */
#define SPAWN(...)                          \
	({                                  \
		pid_t spawned = OK(fork()); \
		if (!spawned) {             \
			__VA_ARGS__;        \
			_exit(0);           \
		}                           \
		spawned;                    \
	})
