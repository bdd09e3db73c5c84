/* Inflates a body, splits it into gRPC's messages, inflates each of those, and scrubs the result. Each step
 * but the last is taken only if the response's head asks for it. */
#include "host/http/body.h"

#include <endian.h>
#include <strings.h>

enum { INFLATED_BYTES_MAX = 64 << 20, GZIP_OR_ZLIB = MAX_WBITS + 32, MESSAGE_IS_COMPRESSED = 1 };

bool inflater_start(struct inflater *inflater, const char *encoding)
{
	bool known = !strcasecmp(encoding, "gzip") || !strcasecmp(encoding, "x-gzip") ||
		     !strcasecmp(encoding, "deflate");
	if (inflater->started || !known)
		return false;
	inflater->started = inflateInit2(&inflater->stream, GZIP_OR_ZLIB) == Z_OK;
	return inflater->started;
}

static bool inflate_into(struct inflater *inflater, const void *data, size_t size, struct queue *out)
{
	z_stream *z = &inflater->stream;
	z->next_in = (uint8_t *)data;
	z->avail_in = size;
	while (z->avail_in || (inflater->midway && !z->avail_out)) {
		z->next_out = (uint8_t *)queue_reserve(out, BODY_STEP_BYTES);
		z->avail_out = BODY_STEP_BYTES;
		if (!z->next_out || out->size > INFLATED_BYTES_MAX)
			return false;
		int result = inflate(z, Z_SYNC_FLUSH);
		out->size += BODY_STEP_BYTES - z->avail_out;
		inflater->midway = result != Z_STREAM_END;
		if (!inflater->midway) /* another member of gzip's, or another message, may follow */
			result = inflateReset(z);
		if (result != Z_OK && result != Z_BUF_ERROR)
			return false;
	}
	return true;
}

static bool message_is_compressed(const struct body_filter *filter)
{
	const struct envelope *envelope = &filter->envelope;
	return filter->each_message.started && envelope->prefix_size &&
	       *envelope->prefix & MESSAGE_IS_COMPRESSED;
}

/* Nothing is held back past the end of a message, since its sender may be waiting for an answer. */
static bool end_message(struct body_filter *filter, struct queue *out)
{
	struct envelope *envelope = &filter->envelope;
	if (filter->each_message.midway)
		return false;
	if (message_is_compressed(filter)) {
		uint8_t flags = *envelope->prefix & ~MESSAGE_IS_COMPRESSED;
		uint32_t length = htobe32(envelope->unpacked.size);
		queue_append(out, &flags, sizeof flags);
		queue_append(out, &length, sizeof length);
		scrubber_feed(&filter->scrubber, envelope->unpacked.data, envelope->unpacked.size, out);
		queue_free(&envelope->unpacked);
	}
	scrubber_flush(&filter->scrubber, out);
	envelope->prefix_size = 0;
	return true;
}

/* Returns how many of the bytes belong to the prefix. */
static size_t read_prefix(struct envelope *envelope, const char *data, size_t size)
{
	size = MIN(size, sizeof envelope->prefix - envelope->prefix_size);
	memcpy(envelope->prefix + envelope->prefix_size, data, size);
	envelope->prefix_size += size;
	uint32_t length;
	memcpy(&length, envelope->prefix + 1, sizeof length);
	envelope->bytes_left = be32toh(length);
	return size;
}

static bool feed_messages(struct body_filter *filter, const char *data, size_t size, struct queue *out)
{
	struct envelope *envelope = &filter->envelope;
	for (size_t step; size; data += step, size -= step) {
		bool in_prefix = envelope->prefix_size < sizeof envelope->prefix;
		if (in_prefix) {
			step = read_prefix(envelope, data, size);
		} else {
			step = MIN(size, envelope->bytes_left);
			envelope->bytes_left -= step;
		}
		if (!message_is_compressed(filter))
			scrubber_feed(&filter->scrubber, data, step, out);
		else if (!in_prefix && !inflate_into(&filter->each_message, data, step, &envelope->unpacked))
			return false;
		bool is_whole = envelope->prefix_size == sizeof envelope->prefix && !envelope->bytes_left;
		if (is_whole && !end_message(filter, out))
			return false;
	}
	return true;
}

bool body_filter_feed(struct body_filter *filter, const void *data, size_t size, struct queue *out)
{
	AUTO_QUEUE inflated = { 0 };
	if (filter->whole.started) {
		if (!inflate_into(&filter->whole, data, size, &inflated))
			return false;
		data = inflated.data;
		size = inflated.size;
	}
	if (!filter->has_messages)
		scrubber_feed(&filter->scrubber, data, size, out);
	else if (!feed_messages(filter, data, size, out))
		return false;
	return !out->failed;
}

bool body_filter_end(struct body_filter *filter, struct queue *out)
{
	if (filter->whole.midway || message_is_compressed(filter))
		return false;
	scrubber_flush(&filter->scrubber, out);
	return !out->failed;
}

void body_filter_free(struct body_filter *filter)
{
	inflateEnd(&filter->whole.stream);
	inflateEnd(&filter->each_message.stream);
	queue_free(&filter->envelope.unpacked);
	queue_free(&filter->scrubber.tail);
}
