/* For tests of the stub's cache: getting it into use, and taking turns without a call. */
#pragma once

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/guest/files.h"

static inline void warm_up(void)
{
	for (int i = 0; i < 300; i++)
		getppid();
}

/* Two processes or threads take turns through memory, so that the one that waits makes no call. */
static _Atomic int *turn;

static inline void share_turn(void)
{
	turn = (void *)OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	warm_up();
}

static inline void await_turn(int wanted)
{
	while (*turn != wanted)
		continue;
}

static inline void pass_turn(int next)
{
	*turn = next;
	await_turn(next + 1);
}

/* Runs statements in a child at the next pass_turn(1). */
#define MEANWHILE(...) SPAWN(await_turn(1); __VA_ARGS__; *turn = 2)

static inline off_t size_of(const char *path)
{
	struct stat st;
	return stat(path, &st) ? -errno : st.st_size;
}
