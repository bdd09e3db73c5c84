/* The commands `logs`, `wait` and `kill`, on a command that `exec -d` has left running. */
#include <ctype.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/fatal.h"
#include "host/config/signal_name.h"
#include "host/escape.h"
#include "host/file.h"

static json_t *name_command(const struct arguments *a)
{
	const char *text = a->operands.list[1];
	char *end;
	long long id = strtoll(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end)
		fatal("\"%s\" is not the id of a command; exec -d prints that, and inspect lists them", text);
	return json_pack("{sI}", "command", (json_int_t)id);
}

/* A guest must not drive the caller's terminal from a log. A piece may end inside a character, which then
 * shows as its bytes. */
static void print_piece(const json_t *piece)
{
	int fd = strcmp(field_required(piece, "stream"), "stdout") ? STDERR_FILENO : STDOUT_FILENO;
	AUTO_BUFFER bytes = { 0 };
	data_decode(field(piece, "data"), &bytes);
	char *escaped = isatty(fd) ? printable(reader_over(bytes.data, bytes.size), "\t\n\r") : NULL;
	errno = -write_fully(fd, escaped ?: bytes.data, escaped ? strlen(escaped) : bytes.size, -1);
	if (errno)
		fatal("cannot write the output: %m");
	free(escaped);
}

int command_logs(const struct arguments *a)
{
	json_t *params = name_command(a);
	struct rpc rpc = rpc_open(*a->operands.list);
	json_object_set_new(params, "wait", json_boolean(a->follow));
	for (;;) {
		AUTO_JSON result = rpc_call(&rpc, "logs", json_incref(params));
		if (field_number(result, "dropped"))
			say("%ld earlier bytes of the output were not kept", field_number(result, "dropped"));
		field_for_each(piece, result, "output")
			print_piece(piece);
		if (!a->follow || field(result, "status"))
			return 0;
		json_object_set(params, "cursor", field(result, "cursor"));
	}
}

int command_wait(const struct arguments *a)
{
	json_t *params = name_command(a);
	if (a->timeout)
		json_object_set_new(params, "timeout_ms",
				    json_integer(argument_milliseconds("--timeout", a->timeout)));
	struct rpc rpc = rpc_open(*a->operands.list);
	const json_t *status = rpc_call(&rpc, "wait", params);
	if (!json_is_null(status))
		return (uint8_t)field_number(status, "exit_code");
	say("command %s is still running after %s", a->operands.list[1], a->timeout);
	return EXIT_TIMEOUT;
}

int command_kill(const struct arguments *a)
{
	json_t *params = name_command(a);
	const char *name = a->operands.count > 2 ? a->operands.list[2] : a->signal ?: "TERM";
	int signo = signal_parse(name);
	if (signo <= 0)
		fatal("\"%s\" is not a signal; write it like TERM, SIGKILL or 9", name);
	json_object_set_new(params, "signal", json_integer(signo));
	struct rpc rpc = rpc_open(*a->operands.list);
	rpc_call(&rpc, "kill", params);
	return 0;
}
