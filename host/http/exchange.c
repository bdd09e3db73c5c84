/* What the helper does with responses, and with requests that it does not pass on. */
#include "host/http/exchange.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Inflated data cannot be refused once its input has been taken, so a limit stands in for flow control. */
enum { INFLATE_STEP_BYTES = 16 << 10, INFLATED_BACKLOG_MAX = 64 << 20, GZIP_OR_ZLIB = MAX_WBITS + 32 };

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

static bool names_encoding(struct field field)
{
	return field_is(field, "content-encoding") || field_is(field, "grpc-encoding") ||
	       field_is(field, "connect-content-encoding");
}

static bool start_inflating(struct exchange *x, struct field encoding)
{
	bool known = !strcasecmp(encoding.value, "gzip") || !strcasecmp(encoding.value, "x-gzip") ||
		     !strcasecmp(encoding.value, "deflate");
	if (x->inflater || !known || !field_is(encoding, "content-encoding"))
		return false;
	x->inflater = calloc(1, sizeof *x->inflater);
	x->inflated_all = true; /* an empty body is complete too */
	return x->inflater && inflateInit2(x->inflater, GZIP_OR_ZLIB) == Z_OK;
}

static int prepare_to_read(struct exchange *x, const struct head *in)
{
	head_for_each(field, in)
		if (names_encoding(field) && *field.value && strcasecmp(field.value, "identity") != 0 &&
		    !start_inflating(x, field))
			return exchange_refuse(x, 502,
					       "refused a response from %s, whose compression could hide a "
					       "secret; have the client turn compression off",
					       site_print(x->site).text);
	/* These carry messages that end in any byte, and whose sender may wait for an answer. */
	const char *type = head_get(in, "content-type") ?: "";
	x->scrubber.eager = !strncasecmp(type, "application/grpc", strlen("application/grpc")) ||
			    !strncasecmp(type, "application/connect+", strlen("application/connect+"));
	return 0;
}

int exchange_response(struct exchange *x, const struct head *in, bool has_body, struct head *out)
{
	x->status = (int)strtol(head_get(in, ":status") ?: "", NULL, 10);
	if (x->has_secret && has_body && prepare_to_read(x, in))
		return x->status;
	if (x->site->proxy && x->status == 407)
		tell_user("the proxy wants a password; put USER:PASSWORD@ before its name in HTTP_PROXY");
	head_for_each(field, in) {
		bool outdated = x->inflater &&
				(field_is(field, "content-encoding") || field_is(field, "content-length"));
		if (!outdated && !field_is_hop_by_hop(field))
			head_add(out, field.name, field.value);
	}
	scrub_whole(x->scrubber.needles, out->text.data, out->text.size);
	return 0;
}

void exchange_response_trailer(const struct exchange *x, const struct head *in, struct head *out)
{
	exchange_request_trailer(in, out);
	scrub_whole(x->scrubber.needles, out->text.data, out->text.size);
}

/* Some servers merge a trailer into the head, so it must not name another server or frame another body. */
void exchange_request_trailer(const struct head *in, struct head *out)
{
	head_for_each(field, in)
		if (*field.name != ':' && !field_is_hop_by_hop(field) && !field_is(field, "host") &&
		    !field_is(field, "content-length"))
			head_add(out, field.name, field.value);
}

static bool inflate_body(struct exchange *x, const void *data, size_t size, struct queue *out)
{
	z_stream *z = x->inflater;
	uint8_t plain[INFLATE_STEP_BYTES] __attribute__((uninitialized));
	z->next_in = (uint8_t *)data;
	z->avail_in = size;
	while (z->avail_in || (!x->inflated_all && !z->avail_out)) {
		z->next_out = plain;
		z->avail_out = sizeof plain;
		int result = inflate(z, Z_SYNC_FLUSH);
		x->inflated_all = result == Z_STREAM_END;
		if (x->inflated_all) /* gzip's members may follow each other */
			result = inflateReset(z);
		if ((result != Z_OK && result != Z_BUF_ERROR) || out->size > INFLATED_BACKLOG_MAX)
			return false;
		scrubber_feed(&x->scrubber, plain, sizeof plain - z->avail_out, out);
	}
	return true;
}

bool exchange_body(struct exchange *x, const void *data, size_t size, struct queue *out)
{
	x->response_bytes += size;
	if (!x->inflater)
		scrubber_feed(&x->scrubber, data, size, out);
	else if (!inflate_body(x, data, size, out))
		return false;
	return !out->failed;
}

bool exchange_body_end(struct exchange *x, struct queue *out)
{
	if (x->inflater && !x->inflated_all)
		return false;
	scrubber_flush(&x->scrubber, out);
	return !out->failed;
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
	if (x->inflater)
		inflateEnd(x->inflater);
	free(x->inflater);
	free(x->path);
	queue_free(&x->scrubber.tail);
	*x = (struct exchange){ x->site };
}
