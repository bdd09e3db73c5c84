/* The life of a command: starting it, reading its output, and ending and forgetting it. */
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "cmd/box/server/server.h"
#include "host/client/client.h"
#include "host/file.h"
#include "host/network/egress.h"

enum { READ_BYTES = 64 << 10 };
enum { REMEMBERED_MAX = 1024, REMEMBERED_BYTES_MAX = 16 << 20 };

struct box_command *command_find(const struct box *box, uint64_t id)
{
	list_for_each(command, &box->commands, struct box_command, link)
		if (command->id == id)
			return command;
	return NULL;
}

json_t *command_status(const struct box_command *command)
{
	if (!command->ended)
		return json_null();
	int signo = WIFSIGNALED(command->wait_status) ? WTERMSIG(command->wait_status) : 0;
	int code = signo ? 128 + signo : WEXITSTATUS(command->wait_status);
	return json_pack("{si so sb}", "exit_code", command->timed_out ? EXIT_TIMEOUT : code, "signal",
			 signo ? json_integer(signo) : json_null(), "timed_out", command->timed_out);
}

int stream_open(struct command_stream *stream)
{
	int ends[2], is_output = stream != &stream->command->streams[STDIN_FILENO];
	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	stream->pipe.fd = ends[!is_output];
	fcntl(stream->pipe.fd, F_SETFL, O_NONBLOCK);
	return ends[is_output];
}

void stream_close(struct command_stream *stream)
{
	watch_cancel(&stream->pipe);
	close_if_open(&stream->pipe.fd);
	stream->pipe.fd = -1;
}

void command_forget(struct box_command *command)
{
	for (size_t i = 0; i < ARRAY_SIZE(command->streams); i++)
		stream_close(&command->streams[i]);
	list_remove(&command->link);
	list_remove(&command->owner_link);
	log_clear(&command->log);
	json_decref(command->argv);
	free(command);
}

/* One whose background processes still have its output stays, since they would die of a closed pipe. */
static void trim_remembered(struct box *box)
{
	uint64_t bytes = 0;
	list_for_each(command, &box->remembered, struct box_command, owner_link)
		bytes += command->log.end - command->log.start;
	list_for_each_safe(command, &box->remembered, struct box_command, owner_link) {
		bool is_silent = command->streams[STDOUT_FILENO].pipe.fd < 0 &&
				 command->streams[STDERR_FILENO].pipe.fd < 0;
		if (bytes > REMEMBERED_BYTES_MAX) {
			bytes -= command->log.end - command->log.start;
			log_clear(&command->log);
		}
		if (box->remembered_count > REMEMBERED_MAX && is_silent) {
			box->remembered_count--;
			command_forget(command);
		}
	}
}

/* This is most of a box's traffic, so it is put together without the JSON library. */
static void send_output(const struct box_command *command, int stream, struct reader bytes)
{
	struct connection *c = command->connection;
	bool was_idle = !queue_size(&c->out);
	buffer_printf(&c->out.bytes,
		      "{\"jsonrpc\":\"2.0\",\"method\":\"output\",\"params\":{\"command\":%lu,\"stream\":\"%"
		      "s\",\"data\":\"",
		      command->id, stream_name(stream));
	base64_append(&c->out.bytes, bytes);
	memcpy(must_have(buffer_extend(&c->out.bytes, strlen("\"}}\n"))), "\"}}\n", strlen("\"}}\n"));
	if (was_idle)
		connection_flush(c);
}

/* Returns the count of bytes. */
static size_t read_stream(struct command_stream *stream)
{
	struct box_command *command = stream->command;
	int number = (int)(stream - command->streams);
	char bytes[READ_BYTES] __attribute__((uninitialized));
	ssize_t got = read(stream->pipe.fd, bytes, sizeof bytes);
	if (!got || (got < 0 && errno != EAGAIN))
		stream_close(stream);
	else if (got > 0 && command->connection)
		send_output(command, number, reader_over(bytes, got));
	else if (got > 0)
		log_append(&command->log, number, reader_over(bytes, got));
	return MAX(got, 0);
}

/* Its output waits for the response to `exec`, and for a client that is behind. */
void command_read_output(struct box_command *command)
{
	if (!list_empty(&command->starting) ||
	    (command->connection && !connection_has_room(command->connection)))
		return;
	for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
		if (command->streams[i].pipe.fd >= 0)
			watch_arm(&command->streams[i].pipe, POLLIN);
}

static void on_output(struct watch *watch, uint32_t events)
{
	struct command_stream *stream = container_of(watch, struct command_stream, pipe);
	struct box_command *command = stream->command;
	if (command->connection && !connection_has_room(command->connection))
		return;
	read_stream(stream);
	command_read_output(command);
	command_tell_waiters(command);
	if (command->ended)
		trim_remembered(command->box);
}

static void on_input_room(struct watch *watch, uint32_t events)
{
	command_write_input(container_of(watch, struct command_stream, pipe)->command);
}

void stream_drain(struct command_stream *stream)
{
	int left = 0;
	if (stream->pipe.fd >= 0)
		host_ioctl(stream->pipe.fd, FIONREAD, &left);
	for (size_t got = 1; left > 0 && got; left -= (int)got)
		got = read_stream(stream);
}

static void answer_exec(struct box_command *command)
{
	struct request *r = list_first(&command->starting, struct request, queue_link);
	if (r)
		request_answer(r,
			       json_pack("{sI si}", "command", (json_int_t)command->id, "pid", command->pid));
}

/* If the process still runs, hanging up has the sentry kill it and all that it has started. */
static void stop_running(struct box_command *command, int wait_status)
{
	watch_cancel(&command->sentry);
	close_if_open(&command->sentry.fd);
	command->ended = true;
	command->wait_status = wait_status;
	stream_close(&command->streams[STDIN_FILENO]);
	command_write_input(command);
	command_tell_waiters(command);
	if (command->connection) {
		command->box->attached_count--;
	} else {
		command->box->detached_count--;
		box_note_use(command->box, true);
	}
}

void command_end(struct box_command *command, int wait_status)
{
	struct box *box = command->box;
	answer_exec(command);
	stream_drain(&command->streams[STDOUT_FILENO]);
	stream_drain(&command->streams[STDERR_FILENO]);
	if (wait_status)
		limit_monitor_check_cgroup(box->launcher);
	if (command->connection)
		box_relay_notes(box);
	stop_running(command, wait_status);
	if (command->connection) {
		json_t *status = command_status(command);
		json_object_set_new(status, "command", json_integer((json_int_t)command->id));
		connection_notify(command->connection, "exit", status);
		command_forget(command);
		return;
	}
	command_read_output(command);
	list_append(&box->remembered, &command->owner_link);
	box->remembered_count++;
	trim_remembered(box);
}

static void explain_failure(struct request *r, const struct message_failure *failure)
{
	int err = MAX(failure->error, 1), code = EXIT_OWN_ERROR;
	if (failure->stage == FAILED_EXEC)
		code = err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	AUTO_JSON data = errno_describe(err);
	json_object_set_new(data, "exit_code", json_integer(code));
	const char *cause = strerrordesc_np(err) ?: "unknown error";
	if (code == EXIT_NOT_FOUND)
		cause = strchr(r->subject, '/') ? "no such file in the box, or its interpreter is missing"
						: "not found in the box's PATH";
	else if (err == EAGAIN)
		cause = "the box has too many processes";

	if (failure->stage == FAILED_STATUS)
		request_fail(r, RPC_PAUSED, NULL, "the box is paused; resume it first");
	else if (failure->stage == FAILED_USER && err == ESRCH)
		request_fail(r, RPC_INVALID_PARAMS, NULL, NO_USER_FORMAT, param_string(r, "user"));
	else if (failure->stage == FAILED_CWD)
		request_fail(r, RPC_NOT_STARTED, steal(data), "cannot start in \"%.4096s\": %s",
			     param_text(r, "cwd", r->box->plan->workdir), cause);
	else
		request_fail(r, RPC_NOT_STARTED, steal(data), "cannot run \"%.4096s\": %s", r->subject,
			     cause);
}

static void fail_to_start(struct box_command *command, const struct message_failure *failure)
{
	struct request *r = list_first(&command->starting, struct request, queue_link);
	if (r)
		explain_failure(r, failure);
	stop_running(command, W_EXITCODE(EXIT_OWN_ERROR, 0));
	command_forget(command);
}

static void on_news(struct watch *watch, uint32_t events)
{
	struct box_command *command = container_of(watch, struct box_command, sentry);
	struct message news = { 0 };
	int err = message_receive(watch->fd, &news, MSG_DONTWAIT);
	message_close(&news);
	watch_arm(watch, POLLIN);
	if (err == -EAGAIN)
		return;
	if (!err && news.type == MESSAGE_REPLY) {
		command->pid = (pid_t)news.result;
		answer_exec(command);
		command_read_output(command);
	} else if (!err && news.type == MESSAGE_STOPPED) {
		if (command->connection && connection_has_room(command->connection))
			connection_notify(command->connection, "stopped",
					  json_pack("{sI si}", "command", (json_int_t)command->id, "signal",
						    news.signal.number));
	} else if (!err && news.type == MESSAGE_FAILED && !command->pid) {
		fail_to_start(command, &news.failure);
	} else {
		bool has_status = !err && news.type == MESSAGE_ENDED;
		command->timed_out = has_status && news.ended.timed_out;
		launcher_catch_up(command->box->launcher); /* the notes on it come before its end */
		command_end(command, has_status ? news.ended.wait_status : SIGKILL);
	}
}

/* The request holds the guest's ends, and closes them. */
static int make_pipes(struct box_command *command, struct request *r, struct host_stdio stdio[3])
{
	for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++) {
		int fd = stream_open(&command->streams[i]);
		if (fd < 0)
			return fd;
		stdio[i] = (struct host_stdio){ fd, i == STDIN_FILENO ? O_RDONLY : O_WRONLY };
		r->fds[r->fd_count++] = fd;
	}
	if (!param_flag(r, "stdin"))
		stream_close(&command->streams[STDIN_FILENO]);
	return 0;
}

struct box_command *command_add(struct box *box, uint64_t id, json_t *argv)
{
	struct box_command *command = must_have(malloc(sizeof *command));
	*command = (struct box_command){ box, .id = id, .argv = argv, .sentry = { -1, on_news } };
	for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
		command->streams[i] =
			(struct command_stream){ { -1, i ? on_output : on_input_room }, command };
	list_prepend(&box->commands, &command->link);
	return command;
}

static struct box_command *command_new(struct request *r)
{
	struct box *box = r->box;
	struct box_command *command = command_add(box, ++box->last_command_id, json_incref(param(r, "argv")));
	list_append(&command->starting, &r->queue_link);
	request_count_call(r);
	if (param_flag(r, "detach")) {
		box->detached_count++;
		return command;
	}
	command->connection = r->connection;
	list_append(&r->connection->attached, &command->owner_link);
	box->attached_count++;
	watch_arm(&box->notes, POLLIN);
	return command;
}

void serve_exec(struct request *r)
{
	struct message m = command_spec(r);
	if (request_is_refused(r))
		return;
	/* Whoever runs this command may not have seen the notes on earlier ones. */
	r->box->launcher->monitor.limits_named = 0;
	egress_forget_hints(r->box->launcher);
	r->subject = *m.control.process.argv;
	struct box_command *command = command_new(r);
	m.control.process.command = command->id;
	int err = param(r, "inherit") ? 0 : make_pipes(command, r, m.control.process.stdio);
	command->sentry.fd = err ?: box_dial(r->box, client_queue_request, &m);
	while (r->fd_count)
		close(r->fds[--r->fd_count]);
	if (command->sentry.fd < 0)
		fail_to_start(command,
			      &(struct message_failure){ FAILED_KERNEL, .error = -command->sentry.fd });
	else
		watch_arm(&command->sentry, POLLIN);
}
