/* How much of the stubs' memory is resident. Only the host's /proc knows, and the sentry cannot see that. */
#pragma once

#include "cmd/services.h"

service serve_resident;

/* The host's pids of the stubs as text, the oldest first; or NULL. The caller frees it. */
char *list_stubs(const struct launcher *l);

/* Takes the last off the list. 0 once it is empty. */
pid_t pop_pid(char *list, size_t *length);

/* The start of a file in the host's /proc/PID; empty if it cannot be read. */
struct proc_text {
	char text[8192];
};

struct proc_text proc_text_of(pid_t pid, const char *name);

/* The last number on the line that starts with `label`, or 0. */
uint64_t proc_field(const struct proc_text *file, const char *label);
