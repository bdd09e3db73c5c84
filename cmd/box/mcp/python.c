/* The tool run_python. Each call opens a session with the interpreter, which lives on in the guest. */
#include <stdio.h>

#include "cmd/box/commands.h"
#include "cmd/box/mcp/answer.h"
#include "common/clock.h"
#include "host/error.h"

enum {
	STDIN_BYTES = 1 << 20,
	START_MS = 60 * 1000,
	PATIENCE_MS = 10 * 1000, /* beyond the timeout, which the interpreter itself enforces */
};

extern const char interpreter_script[]; /* from interpreter.S */

int command_interpreter(const struct arguments *a)
{
	fputs(interpreter_script, stdout);
	return 0;
}

/* Returns the id of a command whose input is open, or 0. */
static json_int_t start(struct link *box, json_t *params)
{
	json_object_set_new(params, "stdin", json_true());
	return field_number(link_call(box, "exec", params), "command");
}

/* It does not wait for the last piece to be taken, since the command's output may come before that. */
static void feed(struct link *box, json_int_t command, struct reader input, bool close)
{
	struct reader piece;
	while (!error_status() && input.left && reader_slice(&input, MIN(input.left, STDIN_BYTES), &piece)) {
		json_t *params = json_pack("{sI so sb}", "command", command, "data", data_encode(piece),
					   "close", close && !input.left);
		if (input.left)
			link_call(box, "stdin", params);
		else
			link_send(box, "stdin", params);
	}
}

/* Returns the words of the command that opens a session, or NULL. */
static json_t *start_interpreter(struct link *box, struct result *r)
{
	json_int_t command = start(
		box, json_pack("{s[sss] si}", "argv", "python3", "-", "default", "timeout_ms", START_MS));
	if (!command) {
		if (field_number(box->message, "error.data.exit_code") == EXIT_NOT_FOUND)
			result_say(r, "run_python needs python3 in the sandbox.");
		return NULL;
	}
	feed(box, command, reader_over(interpreter_script, strlen(interpreter_script)), true);
	static struct capture output;
	if (!capture_until_exit(box, &output))
		return NULL;
	/* The greeting is the last line, since sitecustomize may print first. */
	const char *end = output.out.head + output.out.head_size;
	const char *line =
		memrchr(output.out.head, '\n', MAX(output.out.head_size, 1) - 1) ?: output.out.head;
	json_t *session = json_object_get(json_loadb(line, end - line, 0, NULL), "session");
	if (!session) {
		capture_quote(&output, r);
		error_set("the interpreter did not start");
	}
	return session;
}

static void follow_answer(struct link *box, struct answer *a, struct result *r)
{
	while (!a->done && link_receive(box)) {
		if (link_is_notification(box->message, "exit")) {
			error_set("the interpreter was ended, and its state is lost");
			return;
		}
		if (strcmp(field_string(box->message, "params.stream") ?: "", "stdout") != 0) {
			capture_add(&a->output, box->message);
			continue;
		}
		AUTO_BUFFER bytes = { 0 };
		data_decode(field(box->message, "params.data"), &bytes);
		answer_add(a, reader_over(bytes.data, bytes.size), r);
	}
}

static void run_python(struct link *box, const json_t *arguments, struct result *r)
{
	json_t *session = start_interpreter(box, r);
	json_int_t command = session ? start(box, json_pack("{sO}", "argv", session)) : 0;
	if (!command)
		return;
	json_int_t timeout_ms = tool_timeout_ms(arguments);
	json_t *request = json_pack("{sO sI}", "code", field(arguments, "code"), "timeout_ms", timeout_ms);
	const char *line = text_of("%s\n", json_dumps(request, JSON_COMPACT));
	box->deadline = deadline_after((timeout_ms + PATIENCE_MS) * NS_PER_MS);
	feed(box, command, reader_over(line, strlen(line)), false);
	static struct answer answer;
	if (!error_status())
		follow_answer(box, &answer, r);
	answer_finish(&answer, r);
}

const struct tool run_python_tool = {
	.name = "run_python",
	.title = "Run Python",
	.description =
		"Runs Python in the sandbox, as in a notebook: variables and imports are kept from call to call. "
		"Returns what it prints, the value of its last expression, any error, and matplotlib figures as "
		"images. Top-level await works. There are no ! or % commands, so use run_command for those. Long "
		"output is cut in the middle.",
	.run = run_python,
	.holds = HOLDS_SAME_TOOL,
	.parameters = {
		{ "code", PARAMETER_TEXT, true, "The Python code" },
		{ "timeout", PARAMETER_SECONDS, false,
		  "Seconds after which it is interrupted, keeping the variables. Default: 120" },
	},
};
