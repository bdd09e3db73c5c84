/* Turns the body of a response into what the guest may see: unpacked, and with no secret in it. */
#pragma once

#include <zlib.h>

#include "host/http/scrub.h"

/* The most to feed at once. Compressed data can grow a thousandfold. */
enum { BODY_STEP_BYTES = 16 << 10 };

struct inflater {
	z_stream stream;
	bool started; /* or else the data is not compressed */
	bool midway;  /* in a compressed stream that has yet to end */
};

/* gRPC and Connect put a byte of flags and a length of four bytes before each message. */
struct envelope {
	uint8_t prefix[5];
	size_t prefix_size;
	uint32_t bytes_left;
	struct queue unpacked; /* of a compressed message, whose new length must be sent first */
};

/* Zeroed, it passes everything on as it is. */
struct body_filter {
	struct scrubber scrubber;
	bool has_messages;
	struct inflater whole, each_message;
	struct envelope envelope;
};

/* Returns false if it has been started before, if the encoding is not gzip or deflate, or for lack of memory.
 */
bool inflater_start(struct inflater *inflater, const char *encoding);

/* Each appends to `out` what the guest is to get. False means that the body must be cut off. */
bool body_filter_feed(struct body_filter *filter, const void *data, size_t size, struct queue *out);
bool body_filter_end(struct body_filter *filter, struct queue *out);

void body_filter_free(struct body_filter *filter);
