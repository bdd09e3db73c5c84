/* Where the sandboxes of engines meet over the Unix sockets in their volumes.
 *
 * The file of a guest's socket is no listener on the host. Its launcher listens instead in a directory that
 * only launchers can reach, under a name that it derives from the file's identity. A sentry that can open the
 * file may have its own launcher connect there. So this never leads to a socket of the host's own. */
#pragma once

#include "common/protocol/message.h"

/* The names that one launcher has made. Zeroed, it has none. */
struct shared_sockets {
	struct shared_socket_name *names;
	size_t count, next_check;
	uint64_t serial;
};

struct launcher;

/* Opens the directory, which lies within `parent`, making both if need be. Returns -1 if it cannot. */
int shared_sockets_open_directory(const char *parent);

/* Removes the names that nobody listens at any more, which a launcher that was killed has left. */
void shared_sockets_sweep(const char *parent);

/* Connects to the sandbox that has bound `file`. Returns the socket, -EPERM if there is none, or another
 * negative errno. */
int shared_sockets_dial(struct launcher *l, int file, const struct message_dial *wanted);

/* Once the sentry has ended. */
void shared_sockets_stop(struct launcher *l);
