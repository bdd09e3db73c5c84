/* Splits a stream into lines of a bounded length. */
#include "cmd/box/mcp/lines.h"

bool lines_next(struct lines *l, struct reader *bytes)
{
	if (l->complete) {
		buffer_free(&l->line);
		l->too_long = l->complete = false;
	}
	if (!bytes->left)
		return false;
	const uint8_t *newline = memchr(bytes->next, '\n', bytes->left);
	size_t size = newline ? (size_t)(newline - bytes->next) : bytes->left;
	l->too_long |= size > l->limit - l->line.size || l->line.failed;
	if (l->too_long)
		buffer_free(&l->line);
	else
		buffer_append(&l->line, bytes->next, size);
	l->complete = newline;
	reader_skip(bytes, size + l->complete);
	return l->complete;
}
