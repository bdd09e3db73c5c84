/* Gathers llhttp's pieces into whole fields. */
#include "host/http/http1_parser.h"

#include <ctype.h>
#include <stdio.h>

#include "host/http/body.h"
#include "host/http/rule.h"

static struct http1_parser *parser_of(llhttp_t *llhttp)
{
	return container_of(llhttp, struct http1_parser, llhttp);
}

static int gather(struct http1_parser *parser, struct queue *text, const char *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (iscntrl((uint8_t)data[i]) && data[i] != '\t')
			return -1;
	queue_append(text, data, size);
	return parser->fields.text.size + parser->name.size + parser->value.size > HEAD_BYTES_MAX ? -1 : 0;
}

static int on_name(llhttp_t *llhttp, const char *data, size_t size)
{
	if (memchr(data, ' ', size) || memchr(data, '\t', size))
		return -1;
	return gather(parser_of(llhttp), &parser_of(llhttp)->name, data, size);
}

static int on_value(llhttp_t *llhttp, const char *data, size_t size)
{
	return gather(parser_of(llhttp), &parser_of(llhttp)->value, data, size);
}

static int on_field(llhttp_t *llhttp)
{
	struct http1_parser *parser = parser_of(llhttp);
	struct queue *name = &parser->name, *value = &parser->value;
	while (value->size && isblank((uint8_t)value->data[value->size - 1]))
		value->size--;
	queue_append(name, "", 1);
	queue_append(value, "", 1);
	if (name->failed || value->failed || !*name->data)
		return -1;
	head_add(&parser->fields, name->data, value->data);
	queue_drop(name, name->size);
	queue_drop(value, value->size);
	return parser->fields.text.failed ? -1 : 0;
}

static int on_target(llhttp_t *llhttp)
{
	struct http1_parser *parser = parser_of(llhttp);
	if (parser->value.size && memchr(parser->value.data, '\t', parser->value.size))
		return -1;
	queue_printf(&parser->name, ":path");
	parser->has_target = true;
	head_add(&parser->fields, ":method", parser->method);
	return on_field(llhttp);
}

static int on_reason(llhttp_t *llhttp)
{
	queue_printf(&parser_of(llhttp)->name, ":reason");
	return on_field(llhttp);
}

static int on_head(llhttp_t *llhttp)
{
	struct http1_parser *parser = parser_of(llhttp);
	if (llhttp->type == HTTP_RESPONSE) {
		char status[16];
		snprintf(status, sizeof status, "%u", llhttp->status_code);
		head_add(&parser->fields, ":status", status);
	}
	if (llhttp->http_major != 1 || parser->fields.text.failed)
		return -1;
	parser->stopped = !parser->handlers->head(parser);
	head_free(&parser->fields);
	return parser->stopped ? -1 : parser->skips_body;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size)
{
	struct http1_parser *parser = parser_of(llhttp);
	parser->stopped = size && !parser->handlers->body(parser, data, size);
	return parser->stopped ? -1 : 0;
}

static int on_end(llhttp_t *llhttp)
{
	struct http1_parser *parser = parser_of(llhttp);
	parser->stopped = !parser->handlers->end(parser);
	parser->complete = !parser->stopped;
	return parser->stopped ? -1 : HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
	.on_url = on_value,
	.on_url_complete = on_target,
	.on_status = on_value,
	.on_status_complete = on_reason,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_header_value_complete = on_field,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_end,
};

void http1_parser_free(struct http1_parser *parser)
{
	head_free(&parser->fields);
	queue_free(&parser->name);
	queue_free(&parser->value);
}

void http1_parser_start(struct http1_parser *parser, llhttp_type_t type,
			const struct http1_handlers *handlers)
{
	http1_parser_free(parser);
	*parser = (struct http1_parser){ .handlers = handlers };
	llhttp_init(&parser->llhttp, type, &callbacks);
}

/* llhttp knows only a fixed list of methods, and APIs have others, such as LIST and QUERY. All but CONNECT
 * are framed alike, so it is told GET. Empty lines may come first. */
static bool read_method(struct http1_parser *parser, struct queue *in)
{
	for (char c; !parser->has_method && queue_take(in, &c, 1);) {
		size_t size = strlen(parser->method);
		if (!size && (c == '\r' || c == '\n'))
			continue;
		if (size && c == ' ') {
			const char *known = strcmp(parser->method, "CONNECT") ? "GET " : "CONNECT ";
			parser->has_method = true;
			return !llhttp_execute(&parser->llhttp, known, strlen(known));
		}
		if (!c || !strchr(METHOD_CHARACTERS, c) || size + 1 == sizeof parser->method)
			return false;
		parser->method[size] = c;
	}
	return true;
}

/* Clients such as curl send a query's UTF-8 as it is. llhttp's strict mode takes it only in escapes. */
static bool escape_target(struct http1_parser *parser, struct queue *in)
{
	for (size_t at = 0; at < in->size && in->data[at] != '\n';) {
		char escape[sizeof "%FF"];
		uint8_t byte = in->data[at++];
		if (isascii(byte))
			continue;
		sprintf(escape, "%%%02X", byte);
		if (llhttp_execute(&parser->llhttp, in->data, at - 1) ||
		    llhttp_execute(&parser->llhttp, escape, strlen(escape)))
			return false;
		queue_drop(in, at);
		at = 0;
	}
	return true;
}

bool http1_parser_feed(struct http1_parser *parser, struct queue *in)
{
	bool in_request_line = parser->llhttp.type == HTTP_REQUEST && !parser->has_target;
	if (in_request_line && !(read_method(parser, in) && escape_target(parser, in)))
		return false;
	size_t size = MIN(in->size, BODY_STEP_BYTES);
	llhttp_errno_t result = llhttp_execute(&parser->llhttp, in->data, size);
	if (result == HPE_PAUSED)
		size = llhttp_get_error_pos(&parser->llhttp) - in->data;
	queue_drop(in, size);
	return result == HPE_OK || result == HPE_PAUSED;
}

bool http1_parser_finish(struct http1_parser *parser)
{
	llhttp_finish(&parser->llhttp);
	return parser->complete;
}

bool http1_framing_is_plain(const struct http1_parser *parser)
{
	const struct head *head = &parser->fields;
	const char *coding = head_get(head, "transfer-encoding"), *length = head_get(head, "content-length");
	if (head_count(head, "transfer-encoding") + head_count(head, "content-length") > 1)
		return false;
	if (coding)
		return !strcasecmp(coding, "chunked") && parser->llhttp.flags & F_CHUNKED &&
		       parser->llhttp.http_minor;
	if (length)
		return *length && !length[strspn(length, "0123456789")] &&
		       parser->llhttp.flags & F_CONTENT_LENGTH;
	return !(parser->llhttp.flags & (F_CHUNKED | F_CONTENT_LENGTH));
}
