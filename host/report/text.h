/* The guest's bytes, as text that can be shown and parsed. */
#pragma once

#include <jansson.h>

#include "common/buffer.h"

/* Call it before lockdown, and before any other use of the JSON library. */
void json_prepare(void);

/* A byte that is no part of a UTF-8 character becomes \xNN. */
json_t *json_of_bytes(struct reader bytes);

static inline json_t *json_of_text(const char *text)
{
	return json_of_bytes(reader_over(text, strlen(text)));
}

/* With a newline at its end, and nothing but ASCII. */
char *json_ascii(const json_t *value);

/* All of the bytes, by way of escape_next. The caller may free the result. */
char *printable(struct reader bytes, const char *kept);

static inline char *printable_text(const char *text)
{
	return printable(reader_over(text, strlen(text)), "");
}
