/* Reads HTTP/1 messages with llhttp, one at a time, into heads and pieces of body. */
#pragma once

#include <llhttp.h>

#include "host/http/channel.h"
#include "host/http/head.h"

struct http1_parser;

/* Each returns false to stop the parser for good. */
struct http1_handlers {
	bool (*head)(struct http1_parser *parser);
	bool (*body)(struct http1_parser *parser, const char *data, size_t size);
	bool (*end)(struct http1_parser *parser); /* `fields` is then the trailer */
};

struct http1_parser {
	llhttp_t llhttp;
	const struct http1_handlers *handlers;
	struct head fields;
	char method[METHOD_SIZE]; /* of a request */
	bool has_method, has_target, complete;
	bool skips_body;	  /* the handler of the head sets it for a response that cannot have one */
	bool stopped;		  /* by a handler */
	struct queue name, value; /* of the field that is being read */
};

/* Prepares a zeroed or a used parser for the next message. */
void http1_parser_start(struct http1_parser *parser, llhttp_type_t type,
			const struct http1_handlers *handlers);
void http1_parser_free(struct http1_parser *parser);

/* Takes up to BODY_STEP_BYTES off `in`, and nothing past the end of the message. Returns false if that is
 * malformed or has been stopped. */
bool http1_parser_feed(struct http1_parser *parser, struct queue *in);
/* At the end of the stream. Returns whether that completes the message. */
bool http1_parser_finish(struct http1_parser *parser);

/* Whether the head frames its body in one way only, which every implementation knows. */
bool http1_framing_is_plain(const struct http1_parser *parser);
