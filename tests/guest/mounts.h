/* Making mounts, in the tests of them. */
#pragma once

#include <sched.h>
#include <sys/mount.h>

#include "tests/guest/scratch.h"

static inline void mount_tmp(const char *at, unsigned long flags, const char *options)
{
	CHECK(!mkdir(at, 0755) || errno == EEXIST);
	OK(mount("scratch", at, "tmpfs", flags, options));
}

static inline void change(const char *at, unsigned long flags)
{
	OK(mount(NULL, at, NULL, flags, NULL));
}

static inline void bind(const char *from, const char *at, unsigned long flags)
{
	OK(mkdir(at, 0755));
	OK(mount(from, at, NULL, MS_BIND | flags, NULL));
}

static inline void isolate(void)
{
	if (unshare(CLONE_NEWNS))
		test_skip("no mount namespace here");
	change("/", MS_REC | MS_PRIVATE);
	mount_tmp("top", 0, NULL);
	OK(chdir("top"));
}

static inline bool exists(const char *name)
{
	return !access(name, F_OK);
}
