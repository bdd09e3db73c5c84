/* Core files. One is called "core", and goes in the working directory of the process. */
#pragma once

#include "sentry/task.h"

/* The bits of /proc/PID/coredump_filter. */
enum core_filter {
	CORE_PRIVATE_MEMORY = 1 << 0,
	CORE_SHARED_MEMORY = 1 << 1,
	CORE_PRIVATE_FILES = 1 << 2,
	CORE_SHARED_FILES = 1 << 3,
	CORE_ELF_HEADERS = 1 << 4,
	CORE_FILTER_DEFAULT = 0x33,
	CORE_FILTER_ALL = 0x1ff,
};

static inline uint32_t core_filter(const struct process *p)
{
	return p->core_filter_changes ^ CORE_FILTER_DEFAULT;
}

/* Whether the task is to write one if it dies of this signal. Keeps the kernel lock. */
bool core_dump_due(const struct task *t, int signo);

/* Kills the other threads, writes the file, and says whether it could. May sleep. */
bool core_dump(struct task *t, const siginfo_t *info);

/* Those other threads call this as they exit, and wait in it until the file is written. */
void core_dump_join(struct task *t);

/* Appends the notes that describe the process and its threads, `t` first. Keeps the kernel lock. */
void core_notes(struct task *t, const siginfo_t *info, const char *arguments, struct buffer *out);
