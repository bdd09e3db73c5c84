/* Reading the host's /proc, with only such calls as the launcher keeps after its lockdown. */
#pragma once

#include <stdlib.h>

#include "common/types.h"

/* The start of a file in /proc/PID; empty if it cannot be read. */
struct proc_text {
	char text[8192];
};

struct proc_text proc_text_of(pid_t pid, const char *name);

/* The last number on the line that starts with `label`, or 0. */
uint64_t proc_field(const struct proc_text *file, const char *label);

/* The children of a process's first thread. A sentry's are its stubs. */
struct proc_children {
	char *text;
	size_t left;
};

struct proc_children proc_children_of(pid_t pid);

/* Takes the newest. 0 once none is left. */
pid_t proc_children_take(struct proc_children *children);

static inline void proc_children_free(struct proc_children *children)
{
	free(children->text);
}

#define AUTO_PROC_CHILDREN __attribute__((cleanup(proc_children_free))) struct proc_children
