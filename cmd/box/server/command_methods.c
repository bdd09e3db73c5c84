/* The methods on a command that has been started: stdin, kill, wait and logs. */
#include "cmd/box/server/server.h"

/* Call it after reading the other parameters. Returns false once the request has been answered. */
static bool find_command(struct request *r)
{
	int64_t id = param_integer(r, "command", 0, INT64_MAX, -1);
	if (id < 0)
		error_set("\"command\" is missing");
	if (request_is_refused(r))
		return false;
	r->command = command_find(r->box, id);
	if (r->command)
		return true;
	request_fail(r, RPC_NO_COMMAND, NULL, "the box has no command %ld, or has forgotten it", id);
	return false;
}

void command_write_input(struct box_command *command)
{
	struct command_stream *input = &command->streams[STDIN_FILENO];
	for (struct request *r; (r = list_first(&command->input, struct request, queue_link));) {
		ssize_t written = 0;
		if (r->data.left)
			written = input->pipe.fd < 0
					  ? -EPIPE
					  : host_pwrite(input->pipe.fd, r->data.next, r->data.left, -1, 0);
		if (written == -EAGAIN) {
			watch_arm(&input->pipe, POLLOUT);
			return;
		}
		reader_skip(&r->data, MAX(written, 0));
		if (written < 0) {
			request_fail_errno(r, "write to the command's input", (int)written);
		} else if (!r->data.left) {
			if (r->flag)
				stream_close(input);
			request_answer(r, json_object());
		}
	}
}

void serve_stdin(struct request *r)
{
	r->data = param_data(r, "data");
	r->flag = param_flag(r, "close");
	if (!find_command(r))
		return;
	list_append(&r->command->input, &r->queue_link);
	command_write_input(r->command);
}

static void finish_kill(struct request *r, int64_t result)
{
	if (result < 0)
		request_fail_errno(r, "send the signal", (int)result);
	else
		request_answer(r, json_object());
}

/* Returns an enum signal_target, or -1 for all. */
static int read_target(struct request *r)
{
	const char *name = param_string(r, "target") ?: "all";
	for (size_t i = 0; i < ARRAY_SIZE(signal_target_names); i++)
		if (!strcmp(name, signal_target_names[i]))
			return (int)i;
	if (strcmp(name, "all") != 0)
		error_set("\"target\" must be \"all\", \"group\", \"foreground\" or \"process\"");
	return -1;
}

void serve_kill(struct request *r)
{
	int signo = (int)param_integer(r, "signal", 1, NSIG - 1, SIGTERM), target = read_target(r);
	if (!find_command(r))
		return;
	if (target < 0) {
		struct message m = { MESSAGE_KILL,
				     .control = { .process.command = r->command->id, .signal = signo } };
		request_call(r, &m, finish_kill);
		return;
	}
	struct message m = { MESSAGE_SIGNAL, .signal = { signo, target } };
	int err = r->command->ended ? 0 : message_send(r->command->sentry.fd, &m, MSG_DONTWAIT);
	finish_kill(r, err == -EPIPE || err == -ECONNRESET ? 0 : err);
}

void command_tell_waiters(struct box_command *command)
{
	list_for_each_safe(r, &command->followers, struct request, queue_link) {
		if (r->flag && !command->ended && r->number >= command->log.end)
			continue;
		json_t *result = log_read(&command->log, r->number);
		json_object_set_new(result, "status", command_status(command));
		request_answer(r, result);
	}
	if (command->ended)
		list_for_each_safe(r, &command->waiters, struct request, queue_link)
			request_answer(r, command_status(command));
}

static void on_waited_enough(struct timer *timer)
{
	request_answer(container_of(timer, struct request, timer), json_null());
}

void serve_wait(struct request *r)
{
	uint64_t timeout_ns = param_timeout_ns(r, 0);
	if (!find_command(r))
		return;
	r->timer.fire = on_waited_enough;
	if (param(r, "timeout_ms"))
		timer_start(&r->timer, deadline_after(timeout_ns));
	list_append(&r->command->waiters, &r->queue_link);
	command_tell_waiters(r->command);
}

void serve_logs(struct request *r)
{
	r->number = param_integer(r, "cursor", 0, INT64_MAX, 0);
	r->flag = param_flag(r, "wait");
	if (!find_command(r))
		return;
	if (r->command->connection) {
		request_fail(r, RPC_REFUSED, NULL, "command %lu is attached, so its output is not kept",
			     r->command->id);
		return;
	}
	list_append(&r->command->followers, &r->queue_link);
	command_tell_waiters(r->command);
}
