/* Making and inspecting small files, in the tests of the file system. */
#pragma once

#include <sys/stat.h>

#include "tests/guest/proc_text.h"

enum { NOBODY = 65534 };

static inline void put_file(const char *name, const char *text)
{
	int fd = OK(open(name, O_CREAT | O_TRUNC | O_WRONLY, 0644));
	EQUAL(write(fd, text, strlen(text)), strlen(text));
	OK(close(fd));
}

/* The text is good until the next call. */
static inline const char *text_in(int fd)
{
	static char text[256];
	text[OK(pread(fd, text, sizeof text - 1, 0))] = '\0';
	return text;
}

static inline const char *magic_link(int fd)
{
	return formatted("/proc/self/fd/%d", fd);
}

static inline struct stat status_at(const char *name)
{
	struct stat st;
	OK(lstat(name, &st));
	return st;
}

static inline struct stat status_in(int fd)
{
	struct stat st;
	OK(fstat(fd, &st));
	return st;
}

/* Runs statements as an ordinary user, who may write in the test's directory. */
#define AS_NOBODY(...)                                                  \
	do {                                                            \
		OK(chmod(".", 0777));                                   \
		EQUAL(wait_for(SPAWN(become(NOBODY); __VA_ARGS__)), 0); \
	} while (0)
