/* Splits a stream into lines of JSON, whichever pieces it comes in. */
#pragma once

#include "common/buffer.h"

/* Zeroed but for `limit`, it is at the start of a line. */
struct lines {
	size_t limit; /* of a line's bytes */
	struct buffer line;
	bool too_long; /* then `line` is empty */
	bool complete;
};

/* Takes bytes up to the next newline. Returns whether that has ended a line, which stays in `line` until the
 * next call. */
bool lines_next(struct lines *l, struct reader *bytes);
