/* The guest's syscalls by number, for the kernel, the listings and the reports. */
#pragma once

#include "common/types.h"

enum support { SUPPORT_NONE, SUPPORT_PARTIAL, SUPPORT_FULL };
enum { SYSCALL_COUNT = 470 };

struct syscall_desc {
	const char *name; /* NULL for a number that Linux does not use */
	const char *note;
	uint8_t support;
};

extern const struct syscall_desc syscall_table[SYSCALL_COUNT];
