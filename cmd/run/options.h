/* The command line of sentry-run. */
#pragma once

#include "host/config/options.h"

/* Exits on a mistake. */
struct options options_parse(char **arguments);

void options_print_help(void);
