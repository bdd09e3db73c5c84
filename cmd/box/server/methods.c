/* The table of methods, and the checks that every request passes before its method sees it. */
#include "cmd/box/server/server.h"

enum { ONLY_LOOKS = 1, TAKES_FDS = 2 };

static const struct method_row {
	const char *name;
	method *serve;
	const char *params; /* each between spaces */
	unsigned flags;
	uint64_t number; /* for the request */
} methods[] = {
	{ "exec", serve_exec, " argv env cwd user timeout_ms stdin detach inherit ", TAKES_FDS },
	{ "stdin", serve_stdin, " command data close " },
	{ "kill", serve_kill, " command signal target " },
	{ "wait", serve_wait, " command timeout_ms " },
	{ "logs", serve_logs, " command cursor wait " },

	{ "files.read", serve_files, " path user offset length follow ", TAKES_FDS, GUEST_FILE_READ },
	{ "files.write", serve_files, " path user data append mode mtime_ms parents ", TAKES_FDS,
	  GUEST_FILE_WRITE },
	{ "files.stat", serve_files, " path user follow ", 0, GUEST_FILE_STAT },
	{ "files.list", serve_files, " path user ", 0, GUEST_FILE_LIST },
	{ "files.mkdir", serve_files, " path user mode parents ", 0, GUEST_FILE_MKDIR },
	{ "files.remove", serve_files, " path user recursive ", 0, GUEST_FILE_REMOVE },
	{ "files.rename", serve_files, " path user to ", 0, GUEST_FILE_RENAME },
	{ "files.symlink", serve_files, " path user target ", 0, GUEST_FILE_SYMLINK },
	{ "files.link", serve_files, " path user to ", 0, GUEST_FILE_LINK },
	{ "files.set", serve_files, " path user mode mtime_ms follow ", 0, GUEST_FILE_SET },

	{ "changes.save", serve_save_changes, " image ", TAKES_FDS },
	{ "snapshot", serve_snapshot, "", TAKES_FDS },
	{ "origin", serve_origin, "", ONLY_LOOKS },
	{ "version", serve_version, "", ONLY_LOOKS },
	{ "inspect", serve_inspect, "", ONLY_LOOKS },
	{ "ps", serve_ps, "", ONLY_LOOKS },
	{ "port", serve_port, " guest_port host_port host_address " },
	{ "pause", serve_pause, "", 0, MESSAGE_PAUSE },
	{ "resume", serve_pause, "", 0, MESSAGE_RESUME },
	{ "remove", serve_remove, "" },
};

static bool is_string(const json_t *value, const char *text)
{
	return json_string_length(value) == strlen(text) && !strcmp(json_string_value(value) ?: "", text);
}

static const struct method_row *find_method(const json_t *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (is_string(name, methods[i].name))
			return &methods[i];
	return NULL;
}

static bool lists(const char *names, const char *name)
{
	size_t length = strlen(name);
	for (const char *space = names; *space && space[1]; space = strchr(space + 1, ' '))
		if (strcspn(space + 1, " ") == length && !memcmp(space + 1, name, length))
			return true;
	return false;
}

static void check_params(const struct request *r, const struct method_row *row)
{
	const char *key;
	json_t *value;
	if (r->params && !json_is_object(r->params) &&
	    (!json_is_array(r->params) || json_array_size(r->params)))
		error_set("give the parameters by name, in an object");
	json_object_foreach(r->params, key, value)
		if (!json_is_null(value) && !lists(row->params, key))
			error_set("%s has no parameter \"%.64s\"", row->name, key);
	if (r->fd_count && !(row->flags & TAKES_FDS))
		error_set("%s takes no descriptors", row->name);
}

static bool claim_descriptors(struct request *r, const json_t *count)
{
	struct connection *c = r->connection;
	if (!count || json_is_null(count))
		return true;
	if (!json_is_integer(count) || (uint64_t)json_integer_value(count) > c->fd_count)
		return false;
	r->fd_count = json_integer_value(count);
	c->fd_count -= r->fd_count;
	memcpy(r->fds, c->fds, r->fd_count * sizeof *r->fds);
	memmove(c->fds, c->fds + r->fd_count, c->fd_count * sizeof *c->fds);
	return true;
}

/* Returns NULL, or what is wrong with it. Then the request has an id, if only null, so that it is answered.
 */
static const char *open_envelope(struct request *r, const json_t *message)
{
	json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
	bool is_sound_id = json_is_string(id) || json_is_number(id) || json_is_null(id);
	r->id = is_sound_id ? json_incref(id) : json_null();
	if (!json_is_object(message))
		return "a request is an object; batches are not supported";
	if (!claim_descriptors(r, json_object_get(message, "fds")))
		return "\"fds\" must count descriptors that have come with the request; the box may have too "
		       "many";
	if (id && !is_sound_id)
		return "an id is a string or a number";
	if (!is_string(json_object_get(message, "jsonrpc"), "2.0"))
		return "a request needs \"jsonrpc\": \"2.0\"";
	if (!json_is_string(json_object_get(message, "method")))
		return "a request needs a method";
	if (!id)
		r->id = NULL;
	r->params = json_is_null(params) ? NULL : json_incref(params);
	return NULL;
}

static void run_method(struct request *r, const json_t *name)
{
	const struct method_row *row = find_method(name);
	if (!row) {
		request_fail(r, RPC_NO_METHOD, NULL, "there is no method \"%.64s\"", json_string_value(name));
		return;
	}
	check_params(r, row);
	if (request_is_refused(r))
		return;
	r->method = row->serve;
	r->number = row->number;
	r->connection->has_used_box |= !(row->flags & ONLY_LOOKS);
	if (r->box->launcher->timed_out && row->serve != serve_remove)
		request_fail(r, RPC_ENDED, NULL, "the box is ending");
	else
		row->serve(r);
}

static bool is_blank(struct reader line)
{
	return strspn((const char *)line.next, " \t\r") == line.left - 1;
}

void request_dispatch(struct connection *c, struct reader line)
{
	if (is_blank(line))
		return;
	struct request *r = must_have(malloc(sizeof *r));
	*r = (struct request){ c->box, c, .size = sizeof *r + line.left, .call.fd = -1, .file = -1 };
	list_append(&c->requests, &r->link);
	c->held_bytes += r->size;

	json_error_t error;
	AUTO_JSON message = json_loadb((const char *)line.next, line.left,
				       JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
	const char *fault = open_envelope(r, message);
	if (!message)
		request_fail(r, RPC_PARSE_ERROR, NULL, "the line is not JSON: %s", error.text);
	else if (fault)
		request_fail(r, RPC_INVALID_REQUEST, NULL, "%s", fault);
	else
		run_method(r, json_object_get(message, "method"));
}
