/* The options of sentry-box's commands. Those of a sandbox are in cmd/run/options.c. */
#include "cmd/box/arguments.h"

#include <stdio.h>

#include "cmd/fatal.h"
#include "cmd/run/options.h"
#include "host/config/duration.h"

#define TEXT(field) .type = CLI_TEXT, .offset = offsetof(struct arguments, field)
#define LIST(field) .type = CLI_WORDS, .offset = offsetof(struct arguments, field)
#define SWITCH(field) .type = CLI_BOOL, .offset = offsetof(struct arguments, field)

static const struct cli_option table[] = {
	{ "name", 0, "NAME", "what to call the box (default: a random name)", TEXT(name),
	  .commands = " create fork mcp " },
	{ "idle-timeout", 0, "DURATION", "end it after this long unused; 0 for never (default: 1h)",
	  TEXT(idle_timeout), .commands = " create fork " },
	{ "owner", 0, "PID", "end it when that process ends", TEXT(owner), .commands = " create fork " },

	{ "detach", 'd', NULL, "leave it running, and print its id", SWITCH(detach), .commands = " exec " },
	{ "timeout", 0, "DURATION", "kill it and its children after 500ms, 10s, 2m, ...", TEXT(timeout),
	  .commands = " exec " },
	{ "env", 'e', "NAME[=VALUE]", "set a variable, or pass on the host's", LIST(env),
	  .commands = " exec " },
	{ "env-file", 0, "FILE", "set the variables in a file of NAME=VALUE lines", LIST(env_files),
	  .commands = " exec " },
	{ "workdir", 'w', "DIR", "start in this directory of the box", TEXT(workdir), .commands = " exec " },
	{ "user", 'u', "USER[:GROUP]", "act as this user of the box", TEXT(user), .commands = " exec cp " },

	{ "follow", 'f', NULL, "go on until the command ends", SWITCH(follow), .commands = " logs " },
	{ "timeout", 0, "DURATION", "give up after this long, with status 124", TEXT(timeout),
	  .commands = " wait " },
	{ "signal", 's', "SIGNAL", "a name or a number (default: TERM)", TEXT(signal), .commands = " kill " },

	{ "only", 0, "PATH", "only what is under PATH", LIST(only), .commands = " diff apply " },
	{ "except", 0, "PATH", "leave out what is under PATH", LIST(except), .commands = " diff apply " },
	{ "quiet", 'q', NULL, "print only the names", SWITCH(quiet), .commands = " ls " },
	{ "all", 'a', NULL, "every box", SWITCH(all), .commands = " rm " },
	{ "json", 0, NULL, "print JSON", SWITCH(json),
	  .commands = " create fork ls ps inspect diff apply port " },
	{ "help", 'h', NULL, "this text", SWITCH(help), .commands = "*" },
	{ "version", 0, NULL, "the version", SWITCH(version) },
	{ 0 },
};

static struct cli cli = { "sentry-box", "Keep a sandbox running, and run commands in it", table };

static const struct command *find_command(const char *name)
{
	for (const struct command *command = cli.commands; command->name; command++)
		if (!strcmp(command->name, name))
			return command;
	fatal("unknown command \"%s\"; --help lists them", name);
}

/* With no upper bound on its operands, the one after the least that it needs ends its options. */
static void parse_operands(struct arguments *a)
{
	const struct command *command = a->command;
	for (bool options_over = false; *cli.next;) {
		if (!options_over && !strcmp(*cli.next, "--")) {
			cli.next++;
			options_over = true;
		} else if (options_over || !cli_has_option(&cli)) {
			*APPEND(a->operands.list, a->operands.count) = *cli.next++;
			options_over |= command->most == SIZE_MAX && a->operands.count == command->least;
		} else {
			cli_parse_options(&cli, a);
			exit_on_error();
		}
	}
	if (!a->help && (a->operands.count < command->least || a->operands.count > command->most))
		fatal("usage: sentry-box %s [FLAGS] %s", command->name, command->operands);
}

struct arguments arguments_parse(char **words, const struct command *commands)
{
	struct arguments a = { 0 };
	cli.commands = commands ?: cli.commands;
	cli.command = NULL;
	cli.next = words;
	cli_parse_options(&cli, &a);
	exit_on_error();
	if (!*cli.next && !a.help && !a.version)
		fatal("no command; usage: sentry-box COMMAND ..., or --help");
	if (!*cli.next)
		return a;
	a.command = cli.command = find_command(*cli.next++);
	a.words = cli.next;
	if (a.command->least != TAKES_SANDBOX) {
		parse_operands(&a);
		return a;
	}
	struct options sandbox = options_parse(a.words, &cli, &a);
	a.sandbox = sandbox;
	if (*sandbox.command)
		fatal("%s runs no command, but \"%s\" follows; name the box with --name, and run commands "
		      "with "
		      "sentry-box exec",
		      a.command->name, *sandbox.command);
	return a;
}

void arguments_print_help(void)
{
	cli_print_help(&cli);
	if (cli.command && cli.command->least == TAKES_SANDBOX)
		options_print_sandbox();
}

int64_t argument_milliseconds(const char *option, const char *text)
{
	uint64_t ns;
	if (!duration_parse(text, &ns))
		fatal("%s \"%s\" is not a duration; write it like 500ms, 10s, 1.5m or 2h", option, text);
	return (int64_t)(ns / NS_PER_MS + (ns % NS_PER_MS != 0));
}
