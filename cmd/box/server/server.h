/* The server of docs/box-protocol.md. It runs in the event loop of a box's launcher, under that process's
 * allowlist, so it never waits. It lives long, so unlike most trusted code it frees what it allocates.
 *
 * For each command, and each request that needs the sentry, it opens a connection of its own to the sentry.
 * Whatever comes back is hostile. */
#pragma once

#include "cmd/box/server/log.h"
#include "cmd/box/state.h"
#include "host/config/plan.h"
#include "host/error.h"

#define NO_USER_FORMAT \
	"\"%.256s\" is not in the box's /etc/passwd and /etc/group; name an account there, or write UID:GID"

struct box {
	/* `sentry-box create` fills these in. */
	struct box_home home;
	const struct plan *plan;
	const struct store *store; /* of --changes, or else one that has only the roots */
	const char *changes;	   /* the absolute path of --changes, or NULL */
	uint64_t idle_timeout_ns;  /* or 0 */
	struct watch listener;
	struct watch owner; /* a pidfd, or -1 */
	struct watch notes; /* the pipe that is the launcher's standard error */
	int creator;	    /* a socket that gets the name once the box is ready; then -1 */
	char **words;	    /* its options, as they were typed */
	const char *cwd;    /* and where */

	struct box_hooks hooks;
	struct launcher *launcher;
	int64_t created_ms;
	bool paused;
	bool was_halted; /* and did not end by itself */
	const char *jail;
	struct timer idle, accept_again;
	uint64_t last_use_ns;
	struct list connections;
	struct list removers; /* the requests that wait for the box's end */
	struct byte_queue note_text;

	struct list commands; /* the newest first */
	uint64_t last_command_id;
	size_t attached_count, detached_count; /* of those that run */
	struct list remembered;		       /* the detached ones that have ended, oldest first */
	size_t remembered_count;
};

struct connection {
	struct box *box;
	struct list link;
	struct watch reading, writing;
	struct timer resume; /* goes on with the lines that have waited */
	struct byte_queue in, out;
	int fds[REQUEST_FDS_MAX]; /* that no request has claimed yet */
	size_t fd_count;
	struct list requests, attached;
	size_t held_bytes, sentry_calls; /* by its requests */
	bool closing;			 /* once its output is sent */
	bool has_used_box;		 /* it has done more than look */
};

struct request {
	struct box *box;
	struct connection *connection;
	struct list link;
	json_t *id, *params; /* each may be NULL */
	void (*method)(struct request *r);
	size_t size;
	struct list storage; /* what its parameters point into */
	int fds[REQUEST_FDS_MAX];
	size_t fd_count;

	/* What it waits for. Freeing it cancels each. */
	struct list queue_link;
	struct timer timer;
	struct watch call; /* to the sentry, or -1 */
	bool calls_sentry;
	void (*finish)(struct request *r, int64_t result);
	int file; /* that goes with the call, or -1 */

	/* For its method's own use. */
	struct box_command *command;
	const char *subject; /* what its errors are about */
	struct reader data;
	uint64_t number;
	bool flag;
};

/* A method reads its parameters, and then answers the request at once or later. Answering frees it. */
typedef void method(struct request *r);

struct command_stream {
	struct watch pipe; /* or -1 */
	struct box_command *command;
};

struct box_command {
	struct box *box;
	struct list link, owner_link; /* the second is in a connection's list, or among the remembered */
	uint64_t id;
	pid_t pid;
	json_t *argv;
	struct watch sentry;
	struct command_stream streams[3];
	struct connection *connection;	       /* NULL if it is detached */
	struct list starting;		       /* its `exec`, until that is answered */
	struct list input, waiters, followers; /* requests: `stdin`, `wait` and `logs` */
	struct log log;
	bool ended, timed_out;
	int wait_status;
};

/* server.c */
void server_prepare(struct box *box, struct sandbox *sandbox);

/* After setup_finish: frees the name or leaves a dead box, and answers those who have asked for the end. */
void server_conclude(struct box *box, const char *fault); /* NULL if it has ended well */

void box_note_use(struct box *box, bool until_now); /* call it whenever a use begins or ends */
void box_relay_notes(struct box *box);
method serve_remove;

/* Opens a connection to the sentry, on which `queue` has put its messages. Returns it, or a negative errno.
 */
int box_dial(struct box *box, int (*queue)(int connection, const struct message *m), const struct message *m);

/* connection.c. A connection is closed only from the event loop, so sending never frees anything. */
void connection_new(struct box *box, int fd);
void connection_close(struct connection *c);
void connection_send(struct connection *c, json_t *message); /* takes the reference */
void connection_notify(struct connection *c, const char *name, json_t *params);
void connection_flush(struct connection *c);
bool connection_has_room(const struct connection *c); /* for a command's output */

/* methods.c */
void request_dispatch(struct connection *c, struct reader line);

/* request.c. Each takes the reference to its value, and frees the request. */
void request_free(struct request *r);
void request_answer(struct request *r, json_t *result);
void request_fail(struct request *r, enum rpc_error code, json_t *data, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
void request_fail_errno(struct request *r, const char *verb, int err); /* "cannot VERB SUBJECT: ..." */
json_t *errno_describe(int err);

/* Sends the sentry a message, and calls `finish` with the result or a negative errno. The message takes the
 * request's file with it, if request_open_file has made one. */
void request_call(struct request *r, struct message *m, void (*finish)(struct request *r, int64_t result));
void request_count_call(struct request *r);
void request_check_file(
	const struct request *r);	  /* records an error unless any descriptor is one regular file */
int request_open_file(struct request *r); /* the descriptor that came with it, or else a file in memory */
int read_whole_file(int fd, size_t limit, struct buffer *out);

/* params.c. On a bad value each records an error, so call request_is_refused before acting on any. */
const char *param_text(struct request *r, const char *key, const char *fallback); /* NULL for required */
const char *param_string(struct request *r, const char *key);			  /* NULL if it is absent */
const char *request_keep_text(struct request *r, const char *key, const json_t *value);
struct reader param_data(struct request *r, const char *key);
json_t *param(const struct request *r, const char *key); /* NULL if it is absent */
int64_t param_integer(struct request *r, const char *key, int64_t least, int64_t most, int64_t fallback);
bool param_flag(struct request *r, const char *key);
uint64_t param_timeout_ns(struct request *r, int64_t least_ms); /* or 0 */
bool request_is_refused(struct request *r);			/* then it has been answered */

/* command.c */
method serve_exec;
struct box_command *command_add(struct box *box, uint64_t id, json_t *argv); /* takes the reference */
struct box_command *command_find(const struct box *box, uint64_t id);
json_t *command_status(const struct box_command *command); /* null while it runs */
void command_end(struct box_command *command, int wait_status);
void command_forget(struct box_command *command); /* once it has ended */
void command_read_output(struct box_command *command);
int stream_open(
	struct command_stream *stream); /* returns the guest's end of a new pipe, or a negative errno */
void stream_drain(
	struct command_stream *stream); /* takes what it holds now, however much is written meanwhile */
void stream_close(struct command_stream *stream);

/* command_spec.c: reads the parameters of `exec`. The message points into the request. */
struct message command_spec(struct request *r);

/* command_methods.c. The last two answer the requests that wait for the command's pipe, and for its news. */
method serve_stdin, serve_kill, serve_wait, serve_logs;
void command_write_input(struct box_command *command);
void command_tell_waiters(struct box_command *command);

/* files.c. The method's row gives the action, in the request's `number`. */
method serve_files;

/* changes.c */
method serve_save_changes;

/* snapshot.c */
method serve_snapshot, serve_origin;

/* saved_commands.c */
int64_t serve_saved_commands(struct box_hooks *hooks, const struct message *request, struct message *reply);

/* describe.c */
method serve_version, serve_inspect, serve_ps, serve_port, serve_pause;

/* replies.c: each turns the contents of a request's file into JSON, or returns NULL if they are bad. */
json_t *words_decode(struct reader bytes);
json_t *entry_decode(struct reader bytes);
json_t *entries_decode(struct reader bytes);
json_t *processes_decode(struct reader bytes);
