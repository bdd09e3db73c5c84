/* An engine waits for host processes, and signals them. So each guest process that it starts has a stand-in:
 * a host process that passes signals in, and exits as the guest's does. Killing it kills the guest's. */
#pragma once

#include "cmd/oci/arguments.h"
#include "sentry/kernel.h"

struct stand_in {
	int connection;
	int terminal;  /* the slave of one that was made for the process, or -1 */
	bool detached; /* from the caller's session */
	const struct process_spec *process;
	struct dossier *dossier; /* or NULL */
	pid_t launcher;		 /* its child, if the process is a sandbox's first */
};

/* As fork. The child has every signal blocked, and none of the descriptors that this program inherited
 * beyond the standard three. */
pid_t stand_in_fork(void);

/* In the child: leaves the caller's session and streams, but for a standard error that is the process's. */
void stand_in_settle(const struct stand_in *s);

/* In the child, once the parent has no more use for the connection. */
_Noreturn void stand_in_run(const struct stand_in *s);

/* In the parent. Nothing is written if there is no path. */
void stand_in_write_pid(const char *path, pid_t pid);

/* In a parent that will wait, before the guest's process runs: a signal from then on is the guest's. */
void stand_in_hold_signals(void);

/* In the parent: passes signals on until the stand-in ends, and returns its exit status. */
int stand_in_wait(pid_t pid);
