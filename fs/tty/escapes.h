/* The filter between a guest and the caller's terminal. Text, colours and cursor movement pass, and nothing
 * that reaches the clipboard, a file or the keyboard. It is a pure state machine, for fs/tty/screen.c.
 * docs/terminals.md has the rule. */
#pragma once

#include "common/types.h"

enum {
	ESCAPE_BYTES_MAX = 2304,		   /* room for a hyperlink; a longer sequence is dropped */
	ESCAPE_OUTPUT_MAX = ESCAPE_BYTES_MAX + 16, /* the most that one byte can release */
};

enum escape_state { IN_TEXT, IN_ESCAPE, IN_CSI, IN_STRING, IN_STRING_ESCAPE };

/* Zeroed, it is at the start of a stream. */
struct escape_filter {
	/* Set if the last byte ended a query that has a fixed form of answer. It is not part of the output.
	 */
	const char *query;
	uint8_t mouse_modes; /* a bit for each kind of mouse report that is on */

	enum escape_state state;
	bool rejected;			      /* the sequence will be dropped, however it goes on */
	bool from_c1;			      /* it began with an 8-bit control */
	uint8_t character[4], character_size; /* an unfinished UTF-8 character */
	size_t size;
	char sequence[ESCAPE_BYTES_MAX]; /* so far, in its 7-bit form */
};

/* Takes one byte, and returns how many it has put at `out`. Those are always whole characters and whole
 * sequences, so the outputs of two filters can be mixed. */
size_t escape_filter_put(struct escape_filter *f, uint8_t byte, char out[ESCAPE_OUTPUT_MAX]);

/* Counts the answers to such queries in a piece of the terminal's input. *state starts as IN_TEXT. */
unsigned escape_count_answers(enum escape_state *state, const char *input, size_t size);
