/* Parses a command line and prints its help, for every program. getopt_long would not do: it accepts
 * abbreviations, which a new option can break, and it does not know Go's flags. */
#include "host/cli.h"

#include <stdio.h>

#include "host/error.h"

bool cli_needs_value(const struct cli_option *option)
{
	return option->value && *option->value != '[';
}

static bool is_in_scope(const struct cli *cli, const struct cli_option *option)
{
	if (!option->commands)
		return !cli->command;
	return !strcmp(option->commands, "*") ||
	       (cli->command && strstr(option->commands, text_of(" %s ", cli->command->name)));
}

const struct cli_option *cli_find(const struct cli *cli, const char *word, const char **value)
{
	bool two_dashes = word[1] == '-';
	const char *name = word + 1 + two_dashes;
	size_t length = strcspn(name, "=");
	*value = name[length] ? name + length + 1 : NULL;
	bool by_letter = cli->go_flags ? length == 1 : !two_dashes;
	if (by_letter && !cli->go_flags)
		*value = name[1] ? name + 1 : NULL;
	for (const struct cli_option *option = cli->options; option->name; option++) {
		bool named = !strncmp(option->name, name, length) && !option->name[length];
		if ((by_letter ? option->letter == *name : named) && is_in_scope(cli, option))
			return option;
	}
	error_set("unknown %s \"%s\"; --help lists them", cli->go_flags ? "flag" : "option", word);
	return NULL;
}

static bool at_separator(const struct cli *cli)
{
	return *cli->next && !strcmp(*cli->next, "--");
}

bool cli_has_option(const struct cli *cli)
{
	const char *word = *cli->next;
	return word && word[0] == '-' && word[1] && !at_separator(cli);
}

static int check_value(const struct cli *cli, const struct cli_option *option, const char *word,
		       const char *value)
{
	bool missing = !value && cli_needs_value(option);
	if (cli->go_flags)
		return missing ? error_set("--%s needs a value", option->name) : 0;
	if (value && !option->value)
		return error_set("--%s takes no value, but was given as \"%s\"", option->name, word);
	if (missing || (value && !*value))
		return error_set("%s needs a value: %s", word, option->value);
	return 0;
}

const struct cli_option *cli_next(struct cli *cli, const char **value)
{
	const char *word = *cli->next++;
	const struct cli_option *option = cli_find(cli, word, value);
	if (!option)
		return NULL;
	if (!*value && cli_needs_value(option) && *cli->next && (cli->go_flags || !at_separator(cli)))
		*value = *cli->next++;
	return check_value(cli, option, word, *value) ? NULL : option;
}

int cli_apply(const struct cli_option *option, void *target, const char *value)
{
	void *slot = (char *)target + option->offset;
	struct words *words = slot;
	if (option->type == CLI_BOOL)
		*(bool *)slot = !value || strcmp(value, "false") != 0;
	else if (option->type == CLI_TEXT)
		*(const char **)slot = value;
	else if (option->type == CLI_WORDS)
		*APPEND(words->list, words->count) = value;
	if (option->take)
		option->take(target, option, value);
	return error_status();
}

int cli_parse_options(struct cli *cli, void *target)
{
	for (const char *value; cli_has_option(cli);) {
		const struct cli_option *option = cli_next(cli, &value);
		if (!option || cli_apply(option, target, value))
			return -1;
	}
	return 0;
}

int cli_parse_command(struct cli *cli, void *target, struct words *operands, const bool *help)
{
	const struct command *command = cli->commands;
	while (command->name && strcmp(command->name, *cli->next) != 0)
		command++;
	if (!command->name)
		return error_set("unknown command \"%s\"; --help lists them", *cli->next);
	cli->command = command;
	cli->next++;
	for (bool options_over = false; *cli->next;) {
		if (!options_over && at_separator(cli)) {
			cli->next++;
			options_over = true;
		} else if (options_over || !cli_has_option(cli)) {
			*APPEND(operands->list, operands->count) = *cli->next++;
			options_over |= command->most == SIZE_MAX;
		} else if (cli_parse_options(cli, target)) {
			return -1;
		}
	}
	if (!*help && (operands->count < command->least || operands->count > command->most))
		return error_set("usage: %s %s [FLAGS] %s", cli->program, command->name, command->operands);
	return 0;
}

void cli_print_options(const struct cli *cli)
{
	for (const struct cli_option *option = cli->options; option->name; option++) {
		if (!option->help || !is_in_scope(cli, option))
			continue;
		if (option->heading)
			printf("\n%s:\n", option->heading);
		const char *letter = option->letter ? text_of("-%c,", option->letter) : "";
		const char *form = text_of("--%s%s%s", option->name, cli_needs_value(option) ? " " : "",
					   option->value ?: "");
		printf("  %-3s %-21s %s\n", letter, form, option->help);
	}
}

void cli_print_help(const struct cli *cli)
{
	const struct command *command = cli->command;
	if (command) {
		printf("usage: %s %s [FLAGS] %s\n%s.\n", cli->program, command->name, command->operands,
		       command->purpose ?: "It is for another program to run");
	} else {
		printf("usage: %s [FLAGS] COMMAND ...\n%s.\n\n", cli->program, cli->purpose);
		for (command = cli->commands; command->name; command++)
			if (command->purpose)
				printf("  %-12s %s\n", command->name, command->purpose);
	}
	putchar('\n');
	cli_print_options(cli);
}
