/* The memory of trusted code. Most of it lasts as long as the process, and is never freed. Running out of it
 * is the one error that ends the process from within the library. */
#pragma once

#include <stdlib.h>

#include "common/types.h"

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
