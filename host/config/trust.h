/* What a --config file may ask for. One that lies among the guest's files came with the code, or may have
 * been written by an earlier guest, so it has less say than the command line. */
#pragma once

#include <stdbool.h>

struct options;

struct config_file {
	const char *path;
	bool located;
	const char *confined_to; /* once located: its own directory, or NULL if the file is the user's */
};

struct config_line {
	struct config_file *file;
	const char *place; /* "FILE:LINE: " */
};

/* What an option does to the host, or to the host file that its value names. */
enum config_effect { CONFIG_HARMLESS, CONFIG_READS, CONFIG_WRITES, CONFIG_WEAKENS };

struct config_request {
	const struct config_line *line;
	enum config_effect effect;
	const char *option;
	const char *value; /* or NULL */
};

/* Whether a line, which may be NULL, is from a file that came with the code. */
bool config_line_is_confined(const struct options *o, const struct config_line *line);

/* Once every grant is known, fails on the first line that asks for more than its file may. */
int config_check(const struct options *o);
