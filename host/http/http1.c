/* Relays HTTP/1, one request at a time. Every message is written anew from what was parsed, so the server
 * cannot see a request where the helper saw none. */
#include <stdlib.h>

#include "host/http/http1_parser.h"
#include "host/http/relay.h"
#include "host/http/websocket.h"

/* What is known of the current request and its response. */
struct progress {
	bool forwarded; /* the request's head; or else it has been answered here, and its body is dropped */
	bool answered;	/* the guest has the head of a final response */
	bool finished;	/* and all the rest of it */
	bool chunked[SIDE_COUNT]; /* what that side is being sent */
	bool awaits_continue;	  /* the guest has asked whether to send the body, and has had no answer */
	bool wants_websocket, is_old, is_last;
};

struct http1 {
	struct relay relay;
	struct http1_parser request, response;
	struct exchange exchange;
	struct progress now;
	bool upgraded;
	struct websocket websocket;
};

static struct queue *output(struct http1 *h, enum side to)
{
	return &h->relay.peers[to].out;
}

static void put_fields(const struct head *head, struct queue *out)
{
	head_for_each(field, head) {
		if (*field.name == ':')
			continue;
		queue_append(out, field.name, strlen(field.name));
		queue_append(out, ": ", 2);
		queue_append(out, field.value, strlen(field.value));
		queue_append(out, "\r\n", 2);
	}
	out->failed |= head->text.failed;
}

static void put_head_end(struct http1 *h, enum side to, bool upgrades)
{
	struct queue *out = output(h, to);
	if (h->now.chunked[to])
		queue_printf(out, "Transfer-Encoding: chunked\r\n");
	if (upgrades)
		queue_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	else if (h->now.is_last)
		queue_printf(out, "Connection: close\r\n");
	else if (h->now.is_old)
		queue_printf(out, "Connection: keep-alive\r\n");
	queue_append(out, "\r\n", 2);
}

static void put_body(struct http1 *h, enum side to, const char *data, size_t size)
{
	bool framed = size && h->now.chunked[to];
	if (framed)
		queue_printf(output(h, to), "%zx\r\n", size);
	queue_append(output(h, to), data, size);
	if (framed)
		queue_append(output(h, to), "\r\n", 2);
}

static void put_body_end(struct http1 *h, enum side to, const struct head *trailer)
{
	if (!h->now.chunked[to])
		return;
	queue_append(output(h, to), "0\r\n", 3);
	put_fields(trailer, output(h, to));
	queue_append(output(h, to), "\r\n", 2);
}

/* Sends the guest the exchange's refusal. */
static void answer(struct http1 *h)
{
	AUTO_HEAD head = { 0 };
	AUTO_QUEUE body = { 0 };
	int status = h->exchange.status;
	const char *reason = status == 403 ? "Forbidden" : "Bad Gateway";
	exchange_answer(&h->exchange, &head, &body);
	h->now.is_last |= status != 403;
	h->now.answered = h->now.finished = true;
	queue_printf(output(h, GUEST), "HTTP/1.1 %d %s\r\n", status, status == 400 ? "Bad Request" : reason);
	put_fields(&head, output(h, GUEST));
	put_head_end(h, GUEST, false);
	put_body(h, GUEST, body.data, body.size);
}

static void put_request(struct http1 *h, const struct head *head)
{
	const struct site *site = h->relay.site;
	const char *target = head_get(head, ":path"), *password = settings.proxy_authorization[site->proxy];
	struct queue *out = output(h, SERVER);
	queue_printf(out, "%s ", head_get(head, ":method"));
	if (site->proxy)
		queue_printf(out, "http://%s", site_print(site).text);
	queue_printf(out, "%s HTTP/1.%d\r\n", site->proxy && *target != '/' ? "" : target, !h->now.is_old);
	if (!head_get(head, "host"))
		queue_printf(out, "Host: %s\r\n", head_get(head, ":authority"));
	put_fields(head, out);
	if (password)
		queue_printf(out, "Proxy-Authorization: %s\r\n", password);
	put_head_end(h, SERVER, h->now.wants_websocket);
}

/* No other protocol is switched to, since its requests could not be read. */
static bool upgrades_to_websocket(const struct http1_parser *parser)
{
	return parser->llhttp.upgrade && !strcasecmp(head_get(&parser->fields, "upgrade") ?: "", "websocket");
}

/* A server that expects no body with a method may take the body for the next request, which nobody has
 * judged. It reads no further if it is told to close. */
static bool has_unexpected_body(const struct http1_parser *parser)
{
	static const char *const methods[] = { "GET", "HEAD", "DELETE", "OPTIONS", "TRACE" };
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (!strcmp(parser->method, methods[i]))
			return parser->llhttp.flags & F_CHUNKED || parser->llhttp.content_length;
	return false;
}

static bool on_request(struct http1_parser *parser)
{
	struct http1 *h = container_of(parser, struct http1, request);
	AUTO_HEAD head = { 0 };
	h->now.is_old = !parser->llhttp.http_minor;
	h->now.is_last = !llhttp_should_keep_alive(&parser->llhttp) || has_unexpected_body(parser);
	h->now.awaits_continue = head_get(&parser->fields, "expect");
	h->now.chunked[SERVER] = parser->llhttp.flags & F_CHUNKED;
	h->now.wants_websocket = upgrades_to_websocket(parser) && !strcmp(parser->method, "GET") &&
				 !h->now.chunked[SERVER] && !parser->llhttp.content_length;
	if (!http1_framing_is_plain(parser))
		return false;
	h->now.forwarded = !exchange_request(&h->exchange, &parser->fields, &head);
	if (h->now.forwarded) {
		put_request(h, &head);
		return true;
	}
	/* A client that has asked first may or may not send its body now. */
	h->now.is_last |= h->now.awaits_continue || parser->llhttp.method == HTTP_CONNECT;
	answer(h);
	return true;
}

static bool on_request_body(struct http1_parser *parser, const char *data, size_t size)
{
	struct http1 *h = container_of(parser, struct http1, request);
	h->exchange.request_bytes += size;
	if (h->now.forwarded)
		put_body(h, SERVER, data, size);
	return true;
}

static bool on_request_end(struct http1_parser *parser)
{
	struct http1 *h = container_of(parser, struct http1, request);
	AUTO_HEAD trailer = { 0 };
	exchange_request_trailer(&parser->fields, &trailer);
	if (h->now.forwarded)
		put_body_end(h, SERVER, &trailer);
	return true;
}

static bool on_response(struct http1_parser *parser)
{
	struct http1 *h = container_of(parser, struct http1, response);
	struct exchange *x = &h->exchange;
	AUTO_HEAD head = { 0 };
	int status = parser->llhttp.status_code;
	bool upgrades = status == 101;
	parser->skips_body = status < 200 || status == 204 || status == 304 || !strcmp(x->method, "HEAD");
	if (status < 100 || !http1_framing_is_plain(parser))
		return false;
	if (upgrades && !(h->now.wants_websocket && upgrades_to_websocket(parser)))
		return false;
	if (exchange_response(x, &parser->fields, !parser->skips_body, &head))
		return false;
	h->now.answered = status >= 200 || upgrades;
	h->upgraded = upgrades;
	h->now.awaits_continue &= status != 100 && !h->request.complete;

	bool has_length = parser->skips_body || head_get(&head, "content-length");
	bool runs_to_close = !parser->skips_body && llhttp_message_needs_eof(&parser->llhttp);
	/* Once a body is unpacked, only chunks can show the guest that its end is missing. */
	h->now.chunked[GUEST] = !has_length && !h->now.is_old && (!runs_to_close || x->body.whole.started);
	if (status >= 200) {
		/* The guest may never send the body now, and its next request must not be taken for that. */
		h->now.is_last |= h->now.awaits_continue;
		parser->llhttp.flags |= parser->skips_body ? F_SKIPBODY : 0;
		h->now.is_last |=
			!llhttp_should_keep_alive(&parser->llhttp) || (!has_length && !h->now.chunked[GUEST]);
	}
	queue_printf(output(h, GUEST), "HTTP/1.1 %d %s\r\n", status, head_get(&head, ":reason") ?: "");
	put_fields(&head, output(h, GUEST));
	if (h->now.answered)
		put_head_end(h, GUEST, upgrades);
	else
		queue_append(output(h, GUEST), "\r\n", 2);
	return true;
}

static bool on_response_body(struct http1_parser *parser, const char *data, size_t size)
{
	struct http1 *h = container_of(parser, struct http1, response);
	h->exchange.response_bytes += size;
	if (!h->now.chunked[GUEST])
		return body_filter_feed(&h->exchange.body, data, size, output(h, GUEST));
	AUTO_QUEUE clean = { 0 };
	bool good = body_filter_feed(&h->exchange.body, data, size, &clean);
	put_body(h, GUEST, clean.data, clean.size);
	return good;
}

static bool on_response_end(struct http1_parser *parser)
{
	struct http1 *h = container_of(parser, struct http1, response);
	AUTO_QUEUE rest = { 0 };
	AUTO_HEAD trailer = { 0 };
	if (!h->now.answered)
		return true;
	if (!body_filter_end(&h->exchange.body, &rest))
		return false;
	exchange_response_trailer(&h->exchange, &parser->fields, &trailer);
	put_body(h, GUEST, rest.data, rest.size);
	put_body_end(h, GUEST, &trailer);
	h->now.finished = true;
	return true;
}

static const struct http1_handlers request_handlers = { on_request, on_request_body, on_request_end };
static const struct http1_handlers response_handlers = { on_response, on_response_body, on_response_end };

static void start_exchange(struct http1 *h)
{
	exchange_end(&h->exchange);
	h->now = (struct progress){ 0 };
	http1_parser_start(&h->request, HTTP_REQUEST, &request_handlers);
	http1_parser_start(&h->response, HTTP_RESPONSE, &response_handlers);
}

/* Ends the connection, with an explanation if the guest has yet to get a response. */
static enum relay_state give_up(struct http1 *h, int status, const char *what)
{
	if (h->now.answered)
		return h->now.finished ? RELAY_DONE : RELAY_BROKEN;
	if (!*h->exchange.refusal)
		exchange_refuse(&h->exchange, status,
				"refused %s %s: it is malformed, or its framing is ambiguous", what,
				site_print(h->relay.site).text);
	answer(h);
	return RELAY_DONE;
}

static bool has_input(struct peer *peer)
{
	return peer->in.size || peer_read(peer);
}

static enum relay_state read_request(struct http1 *h)
{
	struct peer *guest = &h->relay.peers[GUEST], *server = &h->relay.peers[SERVER];
	while (!h->request.complete && peer_has_room(server) && has_input(guest))
		if (!http1_parser_feed(&h->request, &guest->in))
			return give_up(h, 400, "a request to");
	if (h->request.complete || guest->in.size || !guest->ended)
		return RELAY_GOING;
	return h->now.answered && !h->now.finished ? RELAY_BROKEN : RELAY_DONE;
}

/* When the server ends a connection, so does the helper. The client then knows what it may try again. */
static enum relay_state read_response(struct http1 *h)
{
	struct peer *guest = &h->relay.peers[GUEST], *server = &h->relay.peers[SERVER];
	if (*h->relay.site->failure || h->now.finished)
		return RELAY_GOING;
	if (!h->now.forwarded)
		return has_input(server) || server->ended ? RELAY_DONE : RELAY_GOING;
	while (!h->now.finished && peer_has_room(guest) && has_input(server)) {
		if (!http1_parser_feed(&h->response, &server->in))
			return give_up(h, 502, "a response from");
		if (h->response.complete && !h->now.answered)
			http1_parser_start(&h->response, HTTP_RESPONSE, &response_handlers);
	}
	if (h->now.finished || server->in.size || !server->ended)
		return RELAY_GOING;
	return !server->reset && http1_parser_finish(&h->response) ? RELAY_DONE : RELAY_BROKEN;
}

static enum relay_state relay_websocket(struct http1 *h)
{
	struct peer *guest = &h->relay.peers[GUEST], *server = &h->relay.peers[SERVER];
	struct exchange *x = &h->exchange;
	while (peer_has_room(server) && has_input(guest)) {
		x->request_bytes += guest->in.size;
		queue_append(&server->out, guest->in.data, guest->in.size);
		queue_drop(&guest->in, guest->in.size);
	}
	h->websocket.scrubber.needles = x->body.scrubber.needles;
	while (peer_has_room(guest) && has_input(server)) {
		x->response_bytes += server->in.size;
		if (!x->has_secret)
			queue_append(&guest->out, server->in.data, server->in.size);
		else if (!websocket_feed(&h->websocket, (uint8_t *)server->in.data, server->in.size,
					 &guest->out))
			return RELAY_BROKEN;
		queue_drop(&server->in, server->in.size);
	}
	bool over = (guest->ended && !guest->in.size) || (server->ended && !server->in.size);
	return over ? RELAY_DONE : RELAY_GOING;
}

static enum relay_state http1_step(struct relay *relay)
{
	struct http1 *h = container_of(relay, struct http1, relay);
	while (!h->upgraded && peer_has_room(&relay->peers[GUEST])) {
		enum relay_state state = read_request(h) ?: read_response(h);
		if (state || !h->now.finished || h->upgraded)
			return state;
		if (h->now.is_last)
			return RELAY_DONE;
		if (!h->request.complete)
			return RELAY_GOING;
		/* Bytes that follow a response answer no request, and must not be taken for the next. */
		if (relay->peers[SERVER].in.size)
			return RELAY_DONE;
		start_exchange(h);
	}
	if (h->upgraded)
		return relay_websocket(h);
	/* A server may answer while it reads, to a client that reads only when it has sent everything. */
	return h->now.forwarded ? read_request(h) : RELAY_GOING;
}

static void http1_free(struct relay *relay)
{
	struct http1 *h = container_of(relay, struct http1, relay);
	exchange_end(&h->exchange);
	http1_parser_free(&h->request);
	http1_parser_free(&h->response);
	queue_free(&h->websocket.scrubber.tail);
	free(h);
}

struct relay *http1_new(struct peer peers[SIDE_COUNT], const struct site *site)
{
	static const struct relay_ops ops = { http1_step, http1_free };
	struct http1 *h = calloc(1, sizeof *h);
	if (!h)
		return NULL;
	h->relay = (struct relay){ &ops, peers, site };
	h->exchange.site = site;
	start_exchange(h);
	return &h->relay;
}
