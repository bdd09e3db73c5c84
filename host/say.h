/* What trusted code tells its user. */
#pragma once

#include <stdlib.h>

#include "host/alloc.h"

enum { EXIT_TIMEOUT = 124, EXIT_OWN_ERROR = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* One line on stderr, under the program's name. Bytes that a terminal would act on are escaped. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Puts `place` before every message from now on, and returns what stood there. */
const char *say_from(const char *place);

const char *say_place(void); /* what stands there now */

const char *last_said(void); /* unescaped */
