/* Reading the host's /proc, with only such calls as the launcher keeps after its lockdown. */
#pragma once

#include "host/file.h"

struct file_text proc_text_of(pid_t pid, const char *name); /* a file in /proc/PID */

/* A field of /proc/PID/stat from the third on, as proc(5) counts them, and all that follows it; or "". */
const char *proc_stat_field(const struct file_text *stat, int number);

/* The last number on the line that starts with `label`, or 0. */
uint64_t proc_field(const struct file_text *file, const char *label);

/* The children of a process's first thread, oldest first, for the caller to free. A sentry's are its stubs.
 */
pid_t *proc_children_of(pid_t pid, size_t *count);
