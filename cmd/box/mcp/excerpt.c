/* Cuts long output in the middle. */
#include "cmd/box/mcp/excerpt.h"

#include <stdlib.h>

#include "host/escape.h"

enum { CONTINUATION_BYTES_MAX = 3 };

void excerpt_add(struct excerpt *e, struct reader bytes)
{
	e->total += bytes.left;
	size_t for_head = MIN(bytes.left, sizeof e->head - e->head_size);
	reader_copy(&bytes, e->head + e->head_size, for_head);
	e->head_size += for_head;

	reader_skip(&bytes, bytes.left - MIN(bytes.left, sizeof e->tail));
	size_t kept = MIN(e->tail_size, sizeof e->tail - bytes.left);
	memmove(e->tail, e->tail + e->tail_size - kept, kept);
	e->tail_size = kept + bytes.left;
	reader_copy(&bytes, e->tail + kept, bytes.left);
}

void excerpt_add_text(struct excerpt *e, const char *text)
{
	excerpt_add(e, reader_over(text, strlen(text)));
}

void excerpt_skip(struct excerpt *e, uint64_t size)
{
	e->total += size;
	if (size)
		e->tail_size = 0;
}

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

static void print_bytes(struct buffer *out, const char *data, size_t size)
{
	char *text = printable(reader_over(data, size), NULL);
	buffer_append(out, text, strlen(text));
	free(text);
}

void excerpt_print(const struct excerpt *e, struct buffer *out)
{
	if (e->total == e->head_size + e->tail_size) {
		AUTO_BUFFER whole = { 0 };
		buffer_append(&whole, e->head, e->head_size);
		buffer_append(&whole, e->tail, e->tail_size);
		print_bytes(out, whole.data, whole.size);
		return;
	}
	/* Both sides of the cut fall between characters. */
	size_t head_end = e->head_size - 1, tail_start = 0;
	for (int i = 0; i < CONTINUATION_BYTES_MAX && continues_character(e->head[head_end]); i++)
		head_end--;
	while (tail_start < MIN(CONTINUATION_BYTES_MAX, e->tail_size) &&
	       continues_character(e->tail[tail_start]))
		tail_start++;
	size_t tail_size = e->tail_size - tail_start;
	print_bytes(out, e->head, head_end);
	buffer_printf(out, "\n[... truncated: %lu bytes are cut here, from offset %lu ...]\n",
		      e->total - head_end - tail_size, e->start + head_end);
	print_bytes(out, e->tail + tail_start, tail_size);
}
