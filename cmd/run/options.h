/* The command line of sentry-run. `sentry-box create` takes every option of it that describes a sandbox. */
#pragma once

#include "host/config/options.h"

/* Exits on a mistake. For sentry-run, `own` is NULL. Another command passes the options of its own, which are
 * applied to `target` and may stand between those of the sandbox. */
struct options options_parse(char **arguments, const struct cli *own, void *target);

void options_print_sandbox(void); /* only the options that describe a sandbox */
void options_print_help(void);
