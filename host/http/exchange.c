/* What the helper does with responses, and with requests that it does not pass on. */
#include "host/http/exchange.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct site_text site_print(const struct site *site)
{
	struct site_text out;
	size_t size = sprintf(out.text, strchr(site->host, ':') ? "[%s]" : "%s", site->host);
	if (site->port != (site->tls ? PORT_HTTPS : PORT_HTTP))
		sprintf(out.text + size, ":%u", site->port);
	return out;
}

bool field_is_hop_by_hop(struct field field)
{
	static const char *const names[] = { "connection",	   "transfer-encoding", "upgrade",
					     "http2-settings",	   "proxy-connection",	"proxy-authenticate",
					     "proxy-authorization" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (field_is(field, names[i]))
			return true;
	return false;
}

int exchange_refuse(struct exchange *x, int status, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(x->refusal, sizeof x->refusal, format, args);
	va_end(args);
	tell_user(x->refusal);
	return x->status = status;
}

void exchange_answer(const struct exchange *x, struct head *head, struct queue *body)
{
	char status[16], length[32];
	snprintf(status, sizeof status, "%d", x->status);
	snprintf(length, sizeof length, "%zu", strlen("sentry: \n") + strlen(x->refusal));
	head_add(head, ":status", status);
	head_add(head, "Content-Type", "text/plain; charset=utf-8");
	head_add(head, "Content-Length", length);
	if (strcmp(x->method, "HEAD") != 0)
		queue_printf(body, "sentry: %s\n", x->refusal);
}

static bool names_message_encoding(struct field field)
{
	return field_is(field, "grpc-encoding") || field_is(field, "connect-content-encoding");
}

/* The inflater for the encoding that a field names, or NULL if it is another field. */
static struct inflater *inflater_for(struct exchange *x, struct field field)
{
	if (names_message_encoding(field))
		return &x->body.each_message;
	return field_is(field, "content-encoding") ? &x->body.whole : NULL;
}

static bool type_begins(const char *type, const char *prefix)
{
	return !strncasecmp(type, prefix, strlen(prefix));
}

static bool prepare_to_read(struct exchange *x, const struct head *in)
{
	const char *type = head_get(in, "content-type") ?: "";
	bool is_grpc =
		type_begins(type, "application/grpc") && !type_begins(type, "application/grpc-web-text");
	x->body.has_messages = is_grpc || type_begins(type, "application/connect+");
	head_for_each(field, in) {
		struct inflater *inflater = inflater_for(x, field);
		if (inflater && *field.value && strcasecmp(field.value, "identity") != 0 &&
		    !inflater_start(inflater, field.value))
			return false;
	}
	return x->body.has_messages || !x->body.each_message.started;
}

/* Whether a field describes the body as it was before it was unpacked. */
static bool is_outdated(struct exchange *x, struct field field)
{
	if (field_is(field, "content-length"))
		return x->body.whole.started || x->body.each_message.started;
	const struct inflater *inflater = inflater_for(x, field);
	return inflater && inflater->started;
}

int exchange_response(struct exchange *x, const struct head *in, bool has_body, struct head *out)
{
	x->status = (int)strtol(head_get(in, ":status") ?: "", NULL, 10);
	if (x->has_secret && has_body && !prepare_to_read(x, in))
		return exchange_refuse(
			x, 502,
			"refused a response from %s, whose compression could hide a secret; have "
			"the client use gzip or no compression",
			site_print(x->site).text);
	if (x->site->proxy && x->status == 407)
		tell_user("the proxy wants a password; put USER:PASSWORD@ before its name in HTTP_PROXY");
	head_for_each(field, in)
		if (!is_outdated(x, field) && !field_is_hop_by_hop(field))
			head_add(out, field.name, field.value);
	scrub_whole(x->body.scrubber.needles, out->text.data, out->text.size);
	return 0;
}

void exchange_response_trailer(const struct exchange *x, const struct head *in, struct head *out)
{
	exchange_request_trailer(in, out);
	scrub_whole(x->body.scrubber.needles, out->text.data, out->text.size);
}

/* Some servers merge a trailer into the head, so it must not name another server or frame another body. */
void exchange_request_trailer(const struct head *in, struct head *out)
{
	head_for_each(field, in)
		if (*field.name != ':' && !field_is_hop_by_hop(field) && !field_is(field, "host") &&
		    !field_is(field, "content-length"))
			head_add(out, field.name, field.value);
}

static void log_exchange(const struct exchange *x)
{
	struct http_message m = { HTTP_LOG, .request_bytes = x->request_bytes,
				  .response_bytes = x->response_bytes, .port = x->site->port,
				  .status = x->status };
	strcpy(m.host, x->site->host);
	strcpy(m.method, x->method);
	snprintf(m.text, sizeof m.text, "%s", x->path);
	tell_launcher(&m);
}

void exchange_end(struct exchange *x)
{
	if (x->path && settings.log)
		log_exchange(x);
	free(x->path);
	body_filter_free(&x->body);
	*x = (struct exchange){ x->site };
}
