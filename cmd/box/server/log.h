/* The last output of a detached command. A position counts the bytes of both streams since its start. */
#pragma once

#include "cmd/box/protocol.h"
#include "common/list.h"

enum { LOG_BYTES_MAX = 1 << 20 };

/* Zeroed, it is empty. */
struct log {
	struct list pieces;
	size_t piece_count;
	uint64_t start, end; /* of what is kept */
};

void log_append(struct log *log, int stream, struct reader bytes);
void log_clear(struct log *log); /* keeps its end */

/* What is kept from `cursor` on, as the method `logs` gives it. */
json_t *log_read(const struct log *log, uint64_t cursor);

/* Appends what is kept, as a saved_output and the bytes for each piece. */
void log_export(const struct log *log, struct buffer *out);

static inline const char *stream_name(int stream)
{
	return stream == 1 ? "stdout" : "stderr";
}
