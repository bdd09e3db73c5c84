/* sentry-box: sandboxes that last. docs/box.md is its manual, and docs/architecture.md has the design. */
#include <stdio.h>

#include "cmd/box/commands.h"
#include "cmd/fatal.h"
#include "host/json.h"
#include "host/launcher/streams.h"

enum { MANY = INT32_MAX };

static const struct command commands[] = {
	{ "create", command_create, "", TAKES_SANDBOX, 0, "Start a box, and print its name" },
	{ "exec", command_exec, "NAME [--] COMMAND [ARG...]", 2, SIZE_MAX, "Run a command in a box" },
	{ "logs", command_logs, "NAME ID", 2, 2, "Print the output of a detached command" },
	{ "wait", command_wait, "NAME ID", 2, 2, "Wait for a detached command, and exit with its status" },
	{ "kill", command_kill, "NAME ID [SIGNAL]", 2, 3, "Signal a command and all that it has started" },
	{ "cp", command_cp, "SRC DST", 2, 2, "Copy a file or a tree; one side is NAME:PATH" },
	{ "commit", command_commit, "NAME TAG", 2, 2, "Make an image of a box's files, and print its id" },
	{ "snapshot", command_snapshot, "NAME DIR", 2, 2, "Save a running box, for create --restore" },
	{ "fork", command_fork, "NAME", 1, 1, "Start a copy of a running box, and print its name" },
	{ "ls", command_ls, "", 0, 0, "List the boxes" },
	{ "ps", command_ps, "NAME", 1, 1, "List a box's processes" },
	{ "inspect", command_inspect, "NAME", 1, 1, "Show a box's settings, and its use of its limits" },
	{ "diff", command_review, "NAME", 1, 1, "Print as a patch what apply would write" },
	{ "apply", command_review, "NAME", 1, 1, "Write a box's changes to the granted directories" },
	{ "port", command_port, "NAME [[[ADDR:]HOSTPORT:]PORT]", 1, 2,
	  "Publish a port of a box, or list those that are" },
	{ "pause", command_pause, "NAME", 1, 1, "Suspend a box's processes" },
	{ "resume", command_pause, "NAME", 1, 1, "Let a paused box go on" },
	{ "rm", command_rm, "NAME...", 0, MANY, "End boxes, after saving their --changes" },
	{ "mcp", command_mcp, "", TAKES_SANDBOX, 0,
	  "Serve a new box to an agent, by the Model Context Protocol" },
	{ "interpreter", command_interpreter, "", 0, 0, "Print the script that runs code for the clients" },
	{ 0 },
};

int main(int argc, char **argv)
{
	struct host_stdio stdio[3];
	streams_claim(stdio);
	exit_on_error();
	json_prepare();
	struct arguments a = arguments_parse(argv + (argc > 0), commands);
	a.stdio = stdio;
	int status = 0;
	if (a.version)
		puts("sentry-box " SENTRY_VERSION);
	else if (a.help)
		arguments_print_help();
	else
		status = a.command->run(&a);
	if (fflush(stdout) || ferror(stdout))
		fatal("cannot write to standard output: %m");
	return status;
}
