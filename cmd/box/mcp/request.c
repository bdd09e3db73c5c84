/* Parses a client's messages, and answers all that need no box. */
#include "cmd/box/mcp/request.h"

#define STATELESS_VERSION "2026-07-28"
#define META(key) "io.modelcontextprotocol/" key
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	PARSE_ERROR = -32700,
	INVALID_REQUEST = -32600,
	METHOD_NOT_FOUND = -32601,
	INVALID_PARAMS = -32602,
	UNSUPPORTED_VERSION = -32022,
	CACHE_MS = 3600 * 1000,
};

static const char *const handshake_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

static const char instructions[] =
	"These tools all work in one Linux sandbox, whose files and processes last from call to call. It "
	"starts "
	"in the project's directory, if it was given one. Unless the operator has allowed more, it has no "
	"network, "
	"and what it writes does not reach the host: show_changes gives that as a patch for the user. No "
	"tool can "
	"widen its access, so if something is refused, tell the user which option the sandbox has named.";

static json_t *server_info(void)
{
	return json_pack("{ss ss}", "name", "sentry-box", "version", SENTRY_VERSION);
}

json_t *mcp_request_succeed(const struct mcp_request *r, json_t *result)
{
	if (r->stateless)
		json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
							 META("serverInfo"), server_info()));
	return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", r->id, "result", result);
}

static void succeed(struct mcp_request *r, json_t *result)
{
	r->kind = REQUEST_ANSWERED;
	r->response = mcp_request_succeed(r, result);
}

/* Unlike plain JSON-RPC, MCP leaves out an id that could not be read. `subject` may be NULL. */
static void fail(struct mcp_request *r, int code, const char *reason, const char *subject)
{
	AUTO_BUFFER message = { 0 };
	buffer_printf(&message, subject ? "%s: %.200s" : "%s", reason, subject);
	r->kind = REQUEST_ANSWERED;
	r->response = json_pack("{ss sO* s{si so}}", "jsonrpc", "2.0", "id", r->id, "error", "code", code,
				"message", json_of_text(message.data));
}

/* NULL unless it is a string with no NUL. */
static const char *word_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	const char *word = json_string_value(value);
	return word && strlen(word) == json_string_length(value) ? word : NULL;
}

/* Returns false, with the response set, if the request is of no revision that is served. */
static bool check_revision(struct mcp_request *r, const char *method, const json_t *params)
{
	const json_t *meta = json_object_get(params, "_meta");
	const json_t *capabilities = json_object_get(meta, META("clientCapabilities"));
	const char *version = word_at(meta, META("protocolVersion"));
	r->stateless = json_object_get(meta, META("protocolVersion")) || capabilities ||
		       !strcmp(method, "server/discover");
	if (!r->stateless)
		return true;
	if (version && strcmp(version, STATELESS_VERSION) != 0) {
		fail(r, UNSUPPORTED_VERSION, "Unsupported protocol version", NULL);
		json_object_set_new(
			json_object_get(r->response, "error"), "data",
			json_pack("{s[s] ss}", "supported", STATELESS_VERSION, "requested", version));
	} else if (!version || !json_is_object(capabilities)) {
		fail(r, INVALID_PARAMS,
		     "_meta needs " META("protocolVersion") " and " META("clientCapabilities"), NULL);
	}
	return !r->response;
}

static json_t *introduction(void)
{
	return json_pack("{s{s{}} ss}", "capabilities", "tools", "instructions", instructions);
}

static void initialize(struct mcp_request *r, const json_t *params)
{
	const char *wanted = word_at(params, "protocolVersion"), *version = handshake_versions[0];
	if (!wanted) {
		fail(r, INVALID_PARAMS, "initialize needs a protocolVersion", NULL);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
		if (!strcmp(wanted, handshake_versions[i]))
			version = wanted;
	json_t *result = json_pack("{ss so}", "protocolVersion", version, "serverInfo", server_info());
	json_object_update_new(result, introduction());
	succeed(r, result);
}

static void succeed_cacheably(struct mcp_request *r, json_t *result)
{
	if (r->stateless)
		json_object_update_new(result,
				       json_pack("{si ss}", "ttlMs", CACHE_MS, "cacheScope", "public"));
	succeed(r, result);
}

static void discover(struct mcp_request *r)
{
	json_t *result = json_pack("{s[s]}", "supportedVersions", STATELESS_VERSION);
	json_object_update_new(result, introduction());
	succeed_cacheably(r, result);
}

/* Wrong arguments give a result and not an error, so that the model sees what to correct. */
static void call_tool(struct mcp_request *r, const json_t *params)
{
	const char *name = word_at(params, "name");
	struct result mistakes = { 0 };
	r->arguments = field(params, "arguments");
	r->tool = name ? tool_find(name) : NULL;
	if (!name || (r->arguments && !json_is_object(r->arguments)))
		fail(r, INVALID_PARAMS, "tools/call needs a name, and its arguments as an object", NULL);
	else if (!r->tool)
		fail(r, INVALID_PARAMS, "Unknown tool", name);
	else if (!tool_check_arguments(r->tool, r->arguments, &mistakes))
		succeed(r, result_finish(&mistakes));
	else
		r->kind = REQUEST_CALL;
}

static void dispatch(struct mcp_request *r, const char *method, const json_t *params)
{
	if (!strcmp(method, "initialize"))
		initialize(r, params);
	else if (!check_revision(r, method, params))
		return;
	else if (!strcmp(method, "server/discover"))
		discover(r);
	else if (!strcmp(method, "tools/list"))
		succeed_cacheably(r, json_pack("{so}", "tools", tools_describe()));
	else if (!strcmp(method, "tools/call"))
		call_tool(r, params);
	else if (!strcmp(method, "ping") && !r->stateless)
		succeed(r, json_object());
	else
		fail(r, METHOD_NOT_FOUND, "Method not found", method);
}

static void take_message(struct mcp_request *r)
{
	const json_t *id = json_object_get(r->message, "id"), *params = json_object_get(r->message, "params");
	const char *method = word_at(r->message, "method"), *jsonrpc = word_at(r->message, "jsonrpc");
	if (!method && (json_object_get(r->message, "result") || json_object_get(r->message, "error")))
		return; /* to answer a response could start a loop */
	if (json_is_string(id) || json_is_integer(id))
		r->id = id;
	if (json_is_array(r->message)) {
		fail(r, INVALID_REQUEST, "Batches are not supported; send one request on each line", NULL);
	} else if (!method || !jsonrpc || strcmp(jsonrpc, "2.0") != 0 || id != r->id) {
		fail(r, INVALID_REQUEST,
		     "A request needs jsonrpc \"2.0\", a method, and a string or integer id", NULL);
	} else if (id && params && !json_is_object(params) && !json_is_null(params)) {
		fail(r, INVALID_PARAMS, "params must be an object", NULL);
	} else if (id) {
		dispatch(r, method, json_is_object(params) ? params : NULL);
	} else if (!strcmp(method, "notifications/cancelled")) {
		r->kind = REQUEST_CANCEL;
		r->id = json_object_get(params, "requestId");
	}
}

struct mcp_request mcp_request_parse(const struct lines *input)
{
	struct mcp_request r = { REQUEST_NOTHING };
	if (input->too_long) {
		fail(&r, PARSE_ERROR, "The line is too long; write a large file in parts", NULL);
		return r;
	}
	struct reader line = reader_over(input->line.data ?: "", input->line.size);
	if (!strncmp((const char *)line.next, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		reader_skip(&line, strlen(BYTE_ORDER_MARK));
	if (strspn((const char *)line.next, " \t\r") == line.left)
		return r;
	json_error_t error;
	r.message = json_loadb((const char *)line.next, line.left, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
	if (r.message)
		take_message(&r);
	else
		fail(&r, PARSE_ERROR, "Parse error", error.text);
	return r;
}

void mcp_request_free(struct mcp_request *r)
{
	json_decref(r->message);
	json_decref(r->response);
}
