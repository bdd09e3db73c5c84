/* The errors of trusted code. A function that fails records a message for the user, and returns -1 or NULL.
 * Its callers pass that on, up to a command, which prints the message and exits: see cmd/fatal.h.
 *
 * Only the first message is kept, as with a stream's error flag. So a reader of many values, such as those of
 * a JSON document, can go on after a bad one and ask once at the end. */
#pragma once

#include <stdarg.h>

#include "host/say.h"

/* Each records a message, after the place that say_from has named, and returns -1. */
int error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
int error_set_from(const char *format, va_list args);

/* -1 if a message has been recorded, and otherwise 0. */
int error_status(void);

/* Returns the message and forgets it; or NULL. */
const char *error_take(void);

/* From now on the text of %m starts in lower case, as container engines expect. */
void error_use_lower_case(void);
