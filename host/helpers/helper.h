/* Helpers are the launcher's small child processes. Each has one job, and is driven over one socket. */
#pragma once

#include "common/types.h"

/* A helper's only descriptors. Its standard output is the socket too. */
enum { HELPER_SOCKET_FD = 0, HELPER_KEPT_FD = 2 };

enum helper_life {
	HELPER_DIES_WITH_LAUNCHER,
	HELPER_OWN_SESSION, /* neither the launcher's death nor a signal to its group reaches it */
};

/* The launcher's hold on a helper. Zeroed, there is none. */
struct helper_process {
	pid_t pid;
	int socket;
};

/* Each returns as fork does: 0 in the helper, and in the launcher the pid, or -1 with errno set. `name` is
 * what ps shows, and `kept_fd` becomes HELPER_KEPT_FD unless it is -1. The first makes the socket. The second
 * is given the helper's end, and closes it in the launcher. */
pid_t helper_start(struct helper_process *out, const char *name, enum helper_life life, int kept_fd);
pid_t helper_start_on(int socket, const char *name, enum helper_life life, int kept_fd);

/* Sends one message, in either direction. A peer that is gone raises no signal. */
bool helper_send(int socket, void *bytes, size_t size);
/* Closes the socket, and waits for the helper's end. */
void helper_reap(struct helper_process *helper);
