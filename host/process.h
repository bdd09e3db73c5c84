/* Host processes, known by more than a pid, which the host may give to another. */
#pragma once

#include "common/types.h"

/* Zeroed, it is none. */
struct host_process {
	pid_t pid;
	int64_t start_ticks;
};

struct host_process host_process_of(pid_t pid);
bool host_process_lives(struct host_process p); /* a zombie does not */

/* Waits for its end, for so long at most. */
void host_process_await(struct host_process p, int seconds);

/* Kills it, and waits for its end. Returns whether it is gone. */
bool host_process_end(struct host_process p);

/* Runs a program to its end, with `input` on its standard input. Returns NULL, or what went wrong and what
 * it printed. A timeout of 0 is none. If no process can be made for it, that is recorded as an error too. */
const char *host_program_run(const char *path, const char **argv, const char **envp, const char *input,
			     int timeout_seconds);

/* The same, and what it prints stays in the file `out`. */
const char *host_program_run_into(int out, const char *path, const char **argv, const char **envp,
				  const char *input, int timeout_seconds);

/* That result, for any program. `late_seconds` is its timeout if that has passed, or else 0. */
const char *program_fault(int wait_status, int late_seconds, int output);
