/* The command line of every program: one table of options drives both the parser and --help. */
#pragma once

#include "common/types.h"

struct arguments; /* what a program gives its subcommands */
struct options;	  /* what the callbacks of its options fill in */

struct words {
	const char **list;
	size_t count;
};

struct command {
	const char *name; /* NULL ends a list */
	int (*run)(const struct arguments *a);
	const char *operands;
	size_t least, most;  /* of the operands. With SIZE_MAX, the first one ends the options. */
	const char *purpose; /* NULL leaves it out of --help */
};

struct cli_option {
	const char *name; /* NULL ends a list */
	char letter;
	const char *value; /* what --help calls it, in brackets if it is optional; NULL for a switch */
	const char *help;  /* NULL leaves it out of --help */
	void (*take)(struct options *o, const struct cli_option *option, const char *value); /* or NULL */
	int number, effect;				       /* for the program's own use */
	enum { CLI_NONE, CLI_BOOL, CLI_TEXT, CLI_WORDS } type; /* of the field that gets the value */
	size_t offset;					       /* of that field */
	const char *commands; /* each between spaces; "*" for anywhere; NULL for before the subcommand */
	const char *heading;  /* of the group that it starts in --help */
};

struct cli {
	const char *program, *purpose;
	const struct cli_option *options;
	const struct command *commands; /* or NULL */
	bool go_flags;			/* as in runc: one dash or two, -x=VALUE, and --switch=false */
	char **next;			/* the first word that has not been parsed */
	const struct command *command;	/* once it has been parsed */
};

bool cli_needs_value(const struct cli_option *option);

/* The option that a word spells, with any value that is joined to it; or NULL, with an error. */
const struct cli_option *cli_find(const struct cli *cli, const char *word, const char **value);

/* Whether the next word is an option. cli_next then consumes it and its value, even if it fails. */
bool cli_has_option(const struct cli *cli);
const struct cli_option *cli_next(struct cli *cli, const char **value);

/* Puts the value in the option's field of `target`, and then calls its callback. */
int cli_apply(const struct cli_option *option, void *target, const char *value);

/* Applies the options up to the first other word. */
int cli_parse_options(struct cli *cli, void *target);

/* Parses all that is left: a subcommand, with its options and operands in any order. The operands are not
 * counted if an option has set *help. */
int cli_parse_command(struct cli *cli, void *target, struct words *operands, const bool *help);

void cli_print_options(const struct cli *cli);

/* The help of the subcommand that was parsed or, without one, of the program. */
void cli_print_help(const struct cli *cli);
