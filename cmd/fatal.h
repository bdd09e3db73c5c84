/* How a command ends on an error: its own, or one that the library has recorded in host/error.h. */
#pragma once

#include "host/error.h"

/* By default the status is EXIT_OWN_ERROR. `log` gets the message too, and may be NULL. */
void fatal_configure(int status, void (*log)(const char *message));

/* Prints the message and exits. If the library has recorded an error, that is the cause, and is printed
 * instead. */
_Noreturn void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Does the same if the library has recorded an error. Call it after each step that may fail. */
void exit_on_error(void);
