/* A secret may be split between the fragments of a message. So all but the last fragment are cut anew, into
 * what is known to be clean. A message in one frame stays as it is. */
#include "host/http/websocket.h"

#include <endian.h>

enum { FINAL = 0x80, RESERVED = 0x70, CONTROL = 0x08, OPCODE = 0x0f, CONTINUATION = 0 };
enum { MASKED = 0x80, LENGTH_16 = 126, LENGTH_64 = 127, HEADER_BYTES_MIN = 2 };

static void put_header(struct websocket *ws, uint8_t final, uint64_t length, struct queue *out)
{
	uint64_t wide = htobe64(length);
	uint8_t header[HEADER_BYTES_MIN] = { final | ws->opcode, length };
	size_t extra = 0;
	if (length >= LENGTH_16) {
		header[1] = length > UINT16_MAX ? LENGTH_64 : LENGTH_16;
		extra = length > UINT16_MAX ? sizeof(uint64_t) : sizeof(uint16_t);
	}
	queue_append(out, header, sizeof header);
	queue_append(out, (char *)(&wide + 1) - extra, extra);
	ws->opcode = CONTINUATION;
}

/* How much of a frame is gathered before any of it is passed on. */
static size_t gathered_size(const struct websocket *ws)
{
	if (ws->frame_size < HEADER_BYTES_MIN)
		return HEADER_BYTES_MIN;
	uint8_t length = ws->frame[1];
	if (*ws->frame & CONTROL)
		return HEADER_BYTES_MIN + length;
	if (length < LENGTH_16)
		return HEADER_BYTES_MIN;
	return HEADER_BYTES_MIN + (length == LENGTH_16 ? sizeof(uint16_t) : sizeof(uint64_t));
}

static bool is_readable(const struct websocket *ws)
{
	uint8_t kind = *ws->frame, length = ws->frame[1];
	return !(kind & RESERVED) && !(length & MASKED) && !(kind & CONTROL && length >= LENGTH_16);
}

static bool begin_payload(struct websocket *ws, struct queue *out)
{
	size_t size = ws->frame_size;
	ws->frame_size = 0;
	if (*ws->frame & CONTROL) {
		scrub_whole(ws->scrubber.needles, (char *)ws->frame + HEADER_BYTES_MIN,
			    size - HEADER_BYTES_MIN);
		queue_append(out, ws->frame, size);
		return true;
	}
	ws->payload_left = size == HEADER_BYTES_MIN ? ws->frame[1] : 0;
	for (size_t i = HEADER_BYTES_MIN; i < size; i++)
		ws->payload_left = ws->payload_left << 8 | ws->frame[i];
	if (*ws->frame & OPCODE)
		ws->opcode = *ws->frame & OPCODE;
	if (*ws->frame & FINAL)
		put_header(ws, FINAL, ws->payload_left + ws->scrubber.tail.size, out);
	if (*ws->frame & FINAL && !ws->payload_left)
		scrubber_flush(&ws->scrubber, out);
	return ws->payload_left <= INT64_MAX;
}

static void pass_payload(struct websocket *ws, const uint8_t *data, size_t size, struct queue *out)
{
	ws->payload_left -= size;
	if (*ws->frame & FINAL) {
		scrubber_feed(&ws->scrubber, data, size, out);
		if (!ws->payload_left)
			scrubber_flush(&ws->scrubber, out);
		return;
	}
	AUTO_QUEUE clean = { 0 };
	scrubber_feed(&ws->scrubber, data, size, &clean);
	if (clean.size)
		put_header(ws, 0, clean.size, out);
	queue_append(out, clean.data, clean.size);
	out->failed |= clean.failed;
}

bool websocket_feed(struct websocket *ws, const uint8_t *data, size_t size, struct queue *out)
{
	for (size_t step; size; data += step, size -= step) {
		step = ws->payload_left ? MIN(size, ws->payload_left) : 1;
		if (ws->payload_left) {
			pass_payload(ws, data, step, out);
			continue;
		}
		ws->frame[ws->frame_size++] = *data;
		if (ws->frame_size == HEADER_BYTES_MIN && !is_readable(ws))
			return false;
		if (ws->frame_size == gathered_size(ws) && !begin_payload(ws, out))
			return false;
	}
	return !out->failed;
}
