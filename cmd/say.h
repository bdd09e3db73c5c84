/* What the launcher tells its user, and the memory that it needs before anything runs. */
#pragma once

#include <stdlib.h>

#include "base/types.h"

enum { EXIT_TIMEOUT = 124, EXIT_OWN_ERROR = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* One line on stderr, under the program's name. Bytes that a terminal would act on are escaped. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Puts `place` before every message from now on, and returns what stood there. */
const char *say_from(const char *place);

const char *say_place(void); /* what stands there now */

const char *last_said(void); /* unescaped */

/* Says it, and exits with EXIT_OWN_ERROR. */
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The launcher's allocations last as long as it does. Each of these gives up if memory runs out. */
char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *must_have(void *block);

/* Makes room for one more than `count` elements. The room doubles, so that filling it takes linear time. */
void *array_grow(void *array, size_t count, size_t element_size);

/* Appends a zeroed element to a growing array, and yields a pointer to it. */
#define APPEND(array, count)                                                        \
	({                                                                          \
		(array) = array_grow(array, count, sizeof *(array));                \
		(__typeof__(array))memset((array) + (count)++, 0, sizeof *(array)); \
	})
const char *for_shell(const char *word);
