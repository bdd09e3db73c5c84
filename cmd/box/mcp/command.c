/* The tool run_command. */
#include "cmd/box/mcp/command.h"

#include "host/error.h"

void capture_add(struct capture *c, const json_t *message)
{
	if (link_is_notification(message, "note")) {
		excerpt_add_text(&c->notes, field_required(message, "params.message"));
		excerpt_add_text(&c->notes, "\n");
	} else if (link_is_notification(message, "output")) {
		AUTO_BUFFER bytes = { 0 };
		data_decode(field(message, "params.data"), &bytes);
		bool is_stdout = !strcmp(field_required(message, "params.stream"), "stdout");
		excerpt_add(is_stdout ? &c->out : &c->err, reader_over(bytes.data, bytes.size));
	}
}

const json_t *capture_until_exit(struct link *box, struct capture *c)
{
	while (link_receive(box) && !link_is_notification(box->message, "exit"))
		capture_add(c, box->message);
	return field(box->message, "params");
}

void capture_quote(const struct capture *c, struct result *r)
{
	result_quote(r, NULL, &c->out);
	result_quote(r, "stderr", &c->err);
	result_quote(r, "sandbox", &c->notes);
}

static bool start_shell(struct link *box, const char *shell, const json_t *arguments)
{
	return link_call(box, "exec",
			 json_pack("{s[ssO] sO* sI}", "argv", shell, "-c", field(arguments, "command"), "cwd",
				   field(arguments, "cwd"), "timeout_ms",
				   (json_int_t)tool_timeout_ms(arguments)));
}

static void run_command(struct link *box, const json_t *arguments, struct result *r)
{
	/* Models write for bash, which a small image may lack. */
	bool started = start_shell(box, "bash", arguments);
	if (!started && field_number(box->message, "error.data.exit_code") == EXIT_NOT_FOUND) {
		error_take();
		started = start_shell(box, "/bin/sh", arguments);
	}
	if (!started)
		return;
	static struct capture output;
	const json_t *status = capture_until_exit(box, &output);
	capture_quote(&output, r);
	if (!status)
		return;
	int64_t exit_code = field_number(status, "exit_code"), signal = field_number(status, "signal");
	r->is_error = exit_code;
	if (field_true(status, "timed_out"))
		result_say(r, "[timed out after %g s, and was killed; exit code %ld]",
			   (double)tool_timeout_ms(arguments) / 1000, exit_code);
	else if (signal)
		result_say(r, "[ended by signal %ld; exit code %ld]", signal, exit_code);
	else
		result_say(r, "[exit code %ld]", exit_code);
}

const struct tool run_command_tool = {
	.name = "run_command",
	.title = "Run a command",
	.description =
		"Runs a shell command in the sandbox, and returns its output and exit code. Each call has a new "
		"shell with no input, so cd and variables do not carry over, but files and background processes do. "
		"To leave a server running, write: server >/tmp/log 2>&1 &. Long output is cut in the middle.",
	.run = run_command,
	.parameters = {
		{ "command", PARAMETER_WORD, true, "The command, for bash, or for sh if there is no bash" },
		{ "cwd", PARAMETER_WORD, false, "The directory to run it in. Default: the working directory" },
		{ "timeout", PARAMETER_SECONDS, false, "Seconds after which it is killed. Default: 120" },
	},
};
