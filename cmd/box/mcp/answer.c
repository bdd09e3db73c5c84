/* Turns the interpreter's messages into the result of run_python. */
#include "cmd/box/mcp/answer.h"

enum { EVENT_BYTES_MAX = 64 << 20 };

/* Empty unless it is a string. */
static struct reader string_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	return reader_over(json_string_value(value) ?: "", json_string_length(value));
}

static void take_result(struct answer *a, const json_t *event, struct result *r)
{
	AUTO_BUFFER image = { 0 };
	data_decode(json_object_get(event, "png") ?: json_object_get(event, "jpeg"), &image);
	result_add_image(r, reader_over(image.data, image.size));
	if (a->values.total)
		excerpt_add_text(&a->values, "\n");
	excerpt_add(&a->values, string_at(event, "text"));
}

static void take_error(struct answer *a, const json_t *event, struct result *r)
{
	const json_t *error = json_object_get(event, "error");
	if (!json_is_object(error))
		return;
	r->is_error = true;
	struct reader traceback = string_at(error, "traceback");
	excerpt_add(&a->error, traceback);
	/* A traceback ends in the error, unless that is the interrupt which a timeout has caused. */
	if (traceback.left && !json_is_true(json_object_get(event, "timed_out")))
		return;
	excerpt_add(&a->error, string_at(error, "name"));
	excerpt_add_text(&a->error, ": ");
	excerpt_add(&a->error, string_at(error, "value"));
}

static void take_event(struct answer *a, const json_t *event, struct result *r)
{
	const char *type = json_string_value(json_object_get(event, "type")) ?: "";
	if (!strcmp(type, "stdout")) {
		excerpt_add(&a->output.out, string_at(event, "text"));
	} else if (!strcmp(type, "stderr")) {
		excerpt_add(&a->output.err, string_at(event, "text"));
	} else if (!strcmp(type, "result")) {
		take_result(a, event, r);
	} else if (!strcmp(type, "done")) {
		take_error(a, event, r);
		a->done = true;
	}
}

void answer_add(struct answer *a, struct reader bytes, struct result *r)
{
	a->lines.limit = EVENT_BYTES_MAX;
	while (!a->done && lines_next(&a->lines, &bytes)) {
		json_t *event =
			json_loadb(a->lines.line.data ?: "", a->lines.line.size, JSON_ALLOW_NUL, NULL);
		take_event(a, event, r);
		json_decref(event);
	}
}

void answer_finish(struct answer *a, struct result *r)
{
	capture_quote(&a->output, r);
	result_quote(r, r->text.size ? "result" : NULL, &a->values);
	result_quote(r, r->text.size ? "error" : NULL, &a->error);
	buffer_free(&a->lines.line);
}
