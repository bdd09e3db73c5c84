/* The client of a sentry's control server, for the launcher and for commands that reach a running sandbox.
 * The requests are in common/protocol/message.h. Whatever the sentry answers is hostile. */
#pragma once

#include "common/protocol/message.h"

/* The name of the control socket, in the directory of a sandbox that outlives its command. */
#define CONTROL_NAME "control"

extern const char *const status_names[STATUS_COUNT];

/* Makes a new sandbox's control socket, for its launcher to read. Returns -1 on an error, like those below.
 */
int client_make_control(const char *directory);

/* Returns a new connection. If the sandbox is gone, its other end is closed. With MSG_DONTWAIT in `flags`,
 * the same goes for a sandbox that is not keeping up. */
int client_connect(const char *directory, int flags);

/* Has the launcher keep a descriptor open for as long as the sandbox lasts. */
int client_keep_open(const char *directory, int fd);

/* Has the sandbox last for at least as long as a process, unless its sentry ends it. */
int client_add_member(const char *directory, pid_t pid);

/* Sends a request, after the descriptors of the process that it starts, if any. A sandbox that is gone is no
 * error here: the next answer says so. */
int client_send_request(int connection, const struct message *request);
int client_queue_request(int connection, const struct message *request); /* gives a negative errno instead */

/* The next answer. A sandbox that is gone fails with the status "stopped", and one that is silent for long
 * with ETIMEDOUT. */
struct message client_receive(int connection);

/* Sends a request that wants a reply, and receives the first answer. */
struct message client_exchange(int connection, struct message request);

/* The same, for a reply's result. Any other answer is the error "cannot ACTION: ...". */
int64_t client_call(int connection, struct message request, const char *action);

/* What a failure says to the user. `process` is the one that was to start, or NULL. */
const char *client_explain(const struct message *answer, const struct process_spec *process);

static inline bool client_heard_status(const struct message *answer)
{
	return answer->type == MESSAGE_FAILED && answer->failure.stage == FAILED_STATUS;
}
