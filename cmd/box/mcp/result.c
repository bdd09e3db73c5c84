/* Builds the result of a tool. */
#include "cmd/box/mcp/result.h"

#include <stdarg.h>
#include <stdio.h>

#include "cmd/box/protocol.h"
#include "host/alloc.h"
#include "host/escape.h"

enum { IMAGES_MAX = 16 };

static void start_line(struct result *r)
{
	if (r->text.size && r->text.data[r->text.size - 1] != '\n')
		buffer_append(&r->text, "\n", 1);
}

void result_say(struct result *r, const char *format, ...)
{
	char line[4096];
	va_list args;
	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);
	char *text = printable(reader_over(line, strlen(line)), "\n");
	start_line(r);
	buffer_printf(&r->text, "%s", text);
	free(text);
}

void result_quote(struct result *r, const char *heading, const struct excerpt *e)
{
	if (!e->total)
		return;
	if (heading)
		result_say(r, "[%s]", heading);
	start_line(r);
	excerpt_print(e, &r->text);
}

static bool has_at(struct reader file, size_t offset, const char *magic)
{
	return file.left >= offset + strlen(magic) && !memcmp(file.next + offset, magic, strlen(magic));
}

const char *image_type(struct reader file)
{
	if (has_at(file, 0, "\x89PNG\r\n\x1a\n"))
		return "image/png";
	if (has_at(file, 0, "\xff\xd8\xff"))
		return "image/jpeg";
	if (has_at(file, 0, "GIF87a") || has_at(file, 0, "GIF89a"))
		return "image/gif";
	if (has_at(file, 0, "RIFF") && has_at(file, 8, "WEBP"))
		return "image/webp";
	return NULL;
}

void result_add_image(struct result *r, struct reader file)
{
	const char *type = image_type(file);
	if (!type)
		return;
	if (json_array_size(r->images) == IMAGES_MAX || file.left > RESULT_IMAGE_BYTES_MAX - r->image_bytes) {
		r->images_left_out++;
		return;
	}
	r->image_bytes += file.left;
	r->images = r->images ?: json_array();
	json_array_append_new(r->images, json_pack("{ss ss so}", "type", "image", "mimeType", type, "data",
						   data_encode(file)));
}

json_t *result_finish(struct result *r)
{
	if (r->images_left_out)
		result_say(r, "[%zu more images are left out: a result holds %d, of %d MiB in all]",
			   r->images_left_out, IMAGES_MAX, RESULT_IMAGE_BYTES_MAX >> 20);
	if (!r->text.size && !r->images) /* some models refuse an empty text */
		result_say(r, "[no output]");
	json_t *content = json_array();
	if (r->text.size)
		json_array_append_new(content, json_pack("{ss ss}", "type", "text", "text", r->text.data));
	json_array_extend(content, r->images);
	json_decref(r->images);
	buffer_free(&r->text);
	return json_pack("{so sb}", "content", content, "isError", r->is_error);
}
