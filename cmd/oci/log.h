/* The file that --log names. Engines look for errors both there and on standard error. */
#pragma once

#include <time.h>

#include "cmd/fatal.h"

void log_open(const char *path, bool as_json);

void log_error(const char *message);

/* As under runc, a warning goes to standard error only if there is no log, since that may be a container's.
 */
void log_warning(const char *message);

/* The present, as RFC 3339 has it. */
char *timestamp(void);
