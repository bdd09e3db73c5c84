/* Reads a request's parameters, and checks the type and the range of each. */
#include "cmd/box/server/server.h"
#include "common/protocol/codec.h"

json_t *param(const struct request *r, const char *key)
{
	json_t *value = json_object_get(r->params, key);
	return json_is_null(value) ? NULL : value;
}

static char *keep(struct request *r, const struct buffer *bytes)
{
	char *copy = must_have(codec_storage_add(&r->storage, bytes->size + 1));
	return bytes->size ? memcpy(copy, bytes->data, bytes->size) : copy;
}

const char *request_keep_text(struct request *r, const char *key, const json_t *value)
{
	AUTO_BUFFER text = { 0 };
	if (text_decode(value, &text))
		return keep(r, &text);
	error_set("\"%.64s\" takes a string or {\"base64\": ...}, with no NUL", key);
	return "";
}

const char *param_text(struct request *r, const char *key, const char *fallback)
{
	if (!param(r, key) && !fallback)
		error_set("\"%s\" is missing", key);
	return param(r, key) ? request_keep_text(r, key, param(r, key)) : fallback ?: "";
}

const char *param_string(struct request *r, const char *key)
{
	const json_t *value = param(r, key);
	const char *text = json_string_value(value);
	if (value && (!text || strlen(text) != json_string_length(value)))
		error_set("\"%s\" must be a string, with no NUL", key);
	return text;
}

struct reader param_data(struct request *r, const char *key)
{
	AUTO_BUFFER bytes = { 0 };
	if (param(r, key) && !data_decode(param(r, key), &bytes))
		error_set("\"%s\" must be a string in base64, with padding", key);
	return reader_over(keep(r, &bytes), bytes.size);
}

int64_t param_integer(struct request *r, const char *key, int64_t least, int64_t most, int64_t fallback)
{
	const json_t *value = param(r, key);
	if (!value)
		return fallback;
	if (json_is_integer(value) && json_integer_value(value) >= least && json_integer_value(value) <= most)
		return json_integer_value(value);
	error_set("\"%s\" must be an integer from %ld to %ld", key, least, most);
	return fallback;
}

bool param_flag(struct request *r, const char *key)
{
	if (param(r, key) && !json_is_boolean(param(r, key)))
		error_set("\"%s\" must be true or false", key);
	return json_is_true(param(r, key));
}

uint64_t param_timeout_ns(struct request *r, int64_t least_ms)
{
	return MIN(param_integer(r, "timeout_ms", least_ms, INT64_MAX, 0),
		   (int64_t)(INT64_MAX / 2 / NS_PER_MS)) *
	       NS_PER_MS;
}

bool request_is_refused(struct request *r)
{
	const char *message = error_take();
	if (!message)
		return false;
	request_fail(r, RPC_INVALID_PARAMS, NULL, "%s", message);
	free((char *)message);
	return true;
}
