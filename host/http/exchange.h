/* One request and its response: what is allowed, and what is changed on the way. HTTP/1 and HTTP/2 share it.
 */
#pragma once

#include "host/http/body.h"
#include "host/http/head.h"
#include "host/http/settings.h"

enum { REASON_SIZE = 1024 };

/* Where a connection leads. The launcher has chosen it, and nothing that the guest sends changes it. */
struct site {
	char host[HOST_NAME_SIZE];
	uint16_t port;
	enum proxy_kind proxy;
	bool any_host;
	bool tls; /* with the guest; and with the server, verified, unless there is a failure */
	char failure[REASON_SIZE]; /* why there is no server, or empty */
};

/* Zeroed but for `site`, it is at the start. */
struct exchange {
	const struct site *site;
	char method[METHOD_SIZE];
	char *path; /* with no query; NULL until there is a request */
	int status;
	uint64_t request_bytes, response_bytes;
	char refusal[REASON_SIZE]; /* the body of an answer of the helper's own */
	bool has_secret;	   /* the server may know one, so responses must be readable */
	struct body_filter body;   /* of the response */
};

/* Each judges a head, and adds to `out` the fields to send on. It leaves out those that concern only one
 * HTTP/1 connection. It returns 0, or the status with which the helper must answer itself. */
int exchange_request(struct exchange *x, const struct head *in, struct head *out);
int exchange_response(struct exchange *x, const struct head *in, bool has_body, struct head *out);

void exchange_request_trailer(const struct head *in, struct head *out);
void exchange_response_trailer(const struct exchange *x, const struct head *in, struct head *out);

/* Notes why the helper answers itself, tells the user, and returns `status`. */
int exchange_refuse(struct exchange *x, int status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The helper's own answer to such a request. */
void exchange_answer(const struct exchange *x, struct head *head, struct queue *body);

/* Logs it, if there was a request, and starts again. */
void exchange_end(struct exchange *x);

/* HOST, or HOST:PORT unless the port is a usual one, as an option would name it. */
struct site_text {
	char text[HOST_NAME_SIZE + sizeof "[]:65535"];
};

struct site_text site_print(const struct site *site);

/* Whether a field concerns only one HTTP/1 connection, or one hop to a proxy. */
bool field_is_hop_by_hop(struct field field);
