/* The command line of sentry-box. A new command is a row in main.c, and its options are rows in arguments.c.
 */
#pragma once

#include "host/config/options.h"

/* As a command's least count of operands: it takes the options of a sandbox, besides its own. */
#define TAKES_SANDBOX SIZE_MAX

struct arguments {
	const struct command *command;
	struct words operands;
	char **words;			/* all that follows the command, as it was typed */
	struct options sandbox;		/* only if the command takes those options */
	const struct host_stdio *stdio; /* the three standard streams, as the caller left them */

	bool help, version, json, quiet, all, detach, follow;
	const char *name, *idle_timeout, *owner;
	const char *timeout, *workdir, *user, *signal;
	struct words env, env_files, only, except;
};

/* Exits on a mistake. After the first call, `commands` may be NULL. */
struct arguments arguments_parse(char **words, const struct command *commands);

void arguments_print_help(void);

/* The value of an option that is a duration, rounded up to milliseconds. Exits on a mistake. */
int64_t argument_milliseconds(const char *option, const char *text);
