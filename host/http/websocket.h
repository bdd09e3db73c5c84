/* Scrubs the messages that a WebSocket's server sends (RFC 6455, section 5). */
#pragma once

#include "host/http/scrub.h"

/* Zeroed but for the needles of its scrubber, it is at the start. */
struct websocket {
	struct scrubber scrubber;
	uint8_t frame[2 + 125]; /* the header so far, or a whole control frame */
	size_t frame_size;
	uint64_t payload_left;
	uint8_t opcode; /* of the next fragment that goes to the guest */
};

/* Appends to `out` what the guest is to get. Returns false for frames that cannot be read. */
bool websocket_feed(struct websocket *ws, const uint8_t *data, size_t size, struct queue *out);
