/* Files of NAME=VALUE lines: those of --env-file and --config. */
#pragma once

#include <stdbool.h>

struct settings_reader {
	const char *option;
	void (*take)(void *context, const char *setting); /* NAME=VALUE, or NAME */
	void *context;
	bool blank_separates; /* the = may be left out */
};

/* Stops at the first error, its own or one that `take` records. The message names the line. */
int settings_read(const struct settings_reader *reader, const char *path);
