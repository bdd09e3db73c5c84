/* An engine waits for host processes, and signals them. So each guest process that it starts has a proxy
 * process: a host process that passes signals in, and exits as the guest's does. Killing it kills the
 * guest's. */
#pragma once

#include "cmd/oci/arguments.h"
#include "common/protocol/process.h"

struct proxy {
	int connection;
	int terminal;  /* the slave of one that was made for the process, or -1 */
	bool detached; /* from the caller's session */
	const struct process_spec *process;
	struct oci_report *report; /* or NULL */
	int launcher_errors[2];	   /* for a sandbox's first process, a pipe from the launcher; or zeros */
	pid_t launcher;		   /* if that is its child */
};

/* As fork. The child has every signal blocked, and none of the descriptors that this program inherited
 * beyond the standard three. */
pid_t proxy_fork(void);

/* In the child, before it starts a launcher. That may outlive the container, whose engine waits for its
 * standard error to be closed; so the launcher writes to a pipe, which the proxy process passes on. */
void proxy_open_launcher_errors(struct proxy *proxy);

/* In the child: leaves the caller's session and streams, but for a standard error that is the process's. */
void proxy_settle(const struct proxy *proxy);

/* In the child, once the parent has no more use for the connection. */
_Noreturn void proxy_run(const struct proxy *proxy);

/* In the parent: serves --pid-file and --pidfd-socket, or else kills the proxy process and fails. `kind` goes
 * with the pidfd, and is runc's word for a first process or a later one. */
void proxy_announce(const struct arguments *a, pid_t pid, const char *kind);

/* In a parent that will wait, before the guest's process runs: a signal from then on is the guest's. */
void proxy_hold_signals(void);

/* In the parent: passes signals on until the proxy process ends, and returns its exit status. */
int proxy_wait(pid_t pid);
