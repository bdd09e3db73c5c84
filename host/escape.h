/* Bytes as text that neither a parser nor a terminal will trip on. */
#pragma once

#include "common/buffer.h"

enum { ESCAPED_BYTES_MAX = sizeof "\\xff" - 1 };

/* Takes a character off `bytes` and puts it at `out`, which has room for ESCAPED_BYTES_MAX and a NUL. Returns
 * where that ends. A NUL, and a byte that is no part of a UTF-8 character, become \xNN. Unless `kept` is
 * NULL, so does each byte of a character that controls or reorders text and is not among `kept`. */
char *escape_next(struct reader *bytes, const char *kept, char *out);

/* All of the bytes, by way of escape_next. The caller may free the result. */
char *printable(struct reader bytes, const char *kept);

static inline char *printable_text(const char *text)
{
	return printable(reader_over(text, strlen(text)), "");
}

/* A word as the user would have to type it, for a hint. */
const char *for_shell(const char *word);
