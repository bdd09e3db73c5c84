/* The messages of the Model Context Protocol: revision 2026-07-28, and those that begin with `initialize`.
 *
 * A request that names its revision in `_meta` is answered by the first, and any other by the second. The
 * tools are the same in both, so nothing is remembered from one request to the next. */
#pragma once

#include "cmd/box/mcp/lines.h"
#include "cmd/box/mcp/tools.h"

struct mcp_request {
	enum {
		REQUEST_NOTHING,  /* it needs no answer */
		REQUEST_ANSWERED, /* send `response` */
		REQUEST_CALL,	  /* run `tool` */
		REQUEST_CANCEL,	  /* drop the call that has `id` */
	} kind;
	json_t *message, *response;   /* mcp_request_free releases them */
	const json_t *id, *arguments; /* parts of `message`, or NULL */
	const struct tool *tool;
	bool stateless; /* of revision 2026-07-28 */
};

struct mcp_request mcp_request_parse(const struct lines *input);
void mcp_request_free(struct mcp_request *r);

/* The response that carries a result, which it consumes. */
json_t *mcp_request_succeed(const struct mcp_request *r, json_t *result);
