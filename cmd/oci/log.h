/* Errors, which go to both places where engines look: standard error, and the file that --log names. */
#pragma once

#include <time.h>

#include "cmd/say.h"

void log_open(const char *path, bool as_json);

/* Says it, and exits with status 1. Engines match some texts, and in lower case: so is that of %m. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For the log alone, since standard error may be a container's. */
void warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The present, as RFC 3339 has it. */
char *timestamp(void);
