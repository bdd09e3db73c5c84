/* What a box and its clients share of docs/box-protocol.md. */
#pragma once

#include "host/json.h"

enum { BOX_PROTOCOL_VERSION = 1, LINE_BYTES_MAX = 8 << 20, REQUEST_FDS_MAX = 64 };

enum rpc_error {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_SYSTEM = 1,
	RPC_NOT_STARTED,
	RPC_NO_COMMAND,
	RPC_PAUSED,
	RPC_ENDED,
	RPC_REFUSED,
};

extern const char *const signal_target_names[3]; /* by enum signal_target */

#define AUTO_JSON __attribute__((cleanup(json_decrefp))) json_t *

/* The protocol's two types for bytes. A text must hold no NUL. */
json_t *data_encode(struct reader bytes);
json_t *text_encode(struct reader bytes);

static inline json_t *text_from(const char *text)
{
	return text_encode(reader_over(text, strlen(text)));
}

/* Each fills an empty buffer, whose data is then not NULL; or returns false for a value of another type. */
bool data_decode(const json_t *value, struct buffer *out);
bool text_decode(const json_t *value, struct buffer *out);

void base64_append(struct buffer *out, struct reader bytes);
void message_append(struct buffer *out, const json_t *message); /* with its newline */

/* Bytes that wait to be read or sent. Zeroed, it is empty, and whenever it is empty it holds no memory. */
struct byte_queue {
	struct buffer bytes;
	size_t taken, scanned;
};

static inline size_t queue_size(const struct byte_queue *q)
{
	return q->bytes.size - q->taken;
}

void queue_drop(struct byte_queue *q, size_t size);

/* Finds the first whole line, with its newline, and leaves it in the queue. */
bool queue_peek_line(struct byte_queue *q, struct reader *line);
