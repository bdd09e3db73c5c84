/* Bytes as text that neither a parser nor a terminal will trip on. */
#pragma once

#include "common/buffer.h"

enum { ESCAPED_BYTES_MAX = sizeof "\\xff" - 1 };

/* Takes a character off `bytes` and puts it at `out`, which has room for ESCAPED_BYTES_MAX and a NUL. Returns
 * where that ends. A NUL, and a byte that is no part of a UTF-8 character, become \xNN. Unless `kept` is
 * NULL, so does each byte of a character that controls or reorders text and is not among `kept`. */
char *escape_next(struct reader *bytes, const char *kept, char *out);
