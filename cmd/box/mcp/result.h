/* What a tool hands back to the model: one text, and perhaps images. */
#pragma once

#include "cmd/box/mcp/excerpt.h"
#include "host/json.h"

enum { RESULT_IMAGE_BYTES_MAX = 3 << 20 }; /* of all its images. Clients refuse a message of 10 MiB. */

/* Zeroed, it is an empty success. */
struct result {
	struct buffer text; /* UTF-8 */
	json_t *images;
	size_t image_bytes, images_left_out;
	bool is_error;
};

/* Each starts a line, unless the text is empty. An empty excerpt adds nothing, not even its heading. */
void result_say(struct result *r, const char *format, ...) __attribute__((format(printf, 2, 3)));
void result_quote(struct result *r, const char *heading, const struct excerpt *e);

/* The media type of a PNG, JPEG, GIF or WebP file, by its first bytes; or NULL. */
const char *image_type(struct reader file);
void result_add_image(struct result *r, struct reader file);

/* Consumes it, and returns a CallToolResult. */
json_t *result_finish(struct result *r);
