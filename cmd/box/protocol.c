/* Encodes and decodes the values and the lines of the box protocol. */
#include "cmd/box/protocol.h"

#include <resolv.h>

#include "common/protocol/message.h"
#include "host/alloc.h"

const char *const signal_target_names[3] = {
	[SIGNAL_FOR_COMMAND] = "process",
	[SIGNAL_FOR_FOREGROUND] = "foreground",
	[SIGNAL_FOR_JOB] = "group",
};

void base64_append(struct buffer *out, struct reader bytes)
{
	size_t size = (bytes.left + 2) / 3 * 4;
	b64_ntop(bytes.next, bytes.left, must_have(buffer_extend(out, size)), size + 1);
}

json_t *data_encode(struct reader bytes)
{
	AUTO_BUFFER text = { 0 };
	base64_append(&text, bytes);
	return json_stringn_nocheck(text.data, text.size);
}

json_t *text_encode(struct reader bytes)
{
	json_t *string = json_stringn(bytes.left ? (const char *)bytes.next : "", bytes.left);
	return string ?: json_pack("{so}", "base64", data_encode(bytes));
}

bool data_decode(const json_t *value, struct buffer *out)
{
	const char *text = json_string_value(value);
	if (!text || strlen(text) != json_string_length(value))
		return false;
	size_t room = json_string_length(value) / 4 * 3 + 1;
	int size = b64_pton(text, must_have(buffer_extend(out, room)), room);
	out->size = MAX(size, 0);
	out->data[out->size] = '\0';
	return size >= 0;
}

bool text_decode(const json_t *value, struct buffer *out)
{
	if (json_is_string(value))
		buffer_append(out, json_string_value(value), json_string_length(value));
	else if (json_object_size(value) != 1 || !data_decode(json_object_get(value, "base64"), out))
		return false;
	return strlen(must_have(out->data)) == out->size;
}

static int append_part(const char *part, size_t size, void *out)
{
	buffer_append(out, part, size);
	return 0;
}

void message_append(struct buffer *out, const json_t *message)
{
	json_dump_callback(message, append_part, out, JSON_COMPACT);
	*(char *)must_have(buffer_extend(out, 1)) = '\n';
}

void queue_drop(struct byte_queue *q, size_t size)
{
	q->taken += size;
	q->scanned = 0;
	size_t left = queue_size(q);
	if (left > q->taken) /* moving it now would take more than linear time in all */
		return;
	if (left)
		memmove(q->bytes.data, q->bytes.data + q->taken, left);
	else
		buffer_free(&q->bytes);
	q->bytes.size = left;
	q->taken = 0;
}

bool queue_peek_line(struct byte_queue *q, struct reader *line)
{
	if (q->scanned == queue_size(q))
		return false;
	const char *start = q->bytes.data + q->taken;
	const char *end = memchr(start + q->scanned, '\n', queue_size(q) - q->scanned);
	q->scanned = end ? (size_t)(end - start) : queue_size(q);
	*line = reader_over(start, q->scanned + 1);
	return end;
}
