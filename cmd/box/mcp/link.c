/* Sends a tool's requests to the box, one at a time. */
#include "cmd/box/mcp/link.h"

#include <poll.h>

#include "cmd/box/state.h"
#include "common/clock.h"
#include "host/error.h"

static int fail_as_ended(void)
{
	return error_set("the sandbox has ended; the user has to restart this MCP server");
}

int link_open(struct link *l, const char *name)
{
	*l = (struct link){ { name, state_connect(name, 0) }, FOREVER };
	return l->rpc.fd < 0 ? fail_as_ended() : 0;
}

void link_send(struct link *l, const char *method, json_t *params)
{
	rpc_send(&l->rpc, method, params, NULL, 0);
}

static int read_more(struct link *l)
{
	uint64_t left_ns = ns_until(l->deadline, monotonic_now());
	struct timespec patience = timespec_from_ns(left_ns);
	if (!left_ns || !ppoll(&(struct pollfd){ l->rpc.fd, POLLIN }, 1, &patience, NULL))
		return error_set("the sandbox does not answer");
	return rpc_read(&l->rpc) ? 0 : fail_as_ended();
}

const json_t *link_receive(struct link *l)
{
	for (;;) {
		json_decref(steal(l->message));
		struct reader line;
		while (!queue_peek_line(&l->rpc.in, &line))
			if (read_more(l))
				return NULL;
		l->message = json_loadb((const char *)line.next, line.left, 0, NULL);
		queue_drop(&l->rpc.in, line.left);
		const json_t *id = json_object_get(l->message, "id");
		if (l->message && (!json_is_integer(id) || json_integer_value(id) == l->rpc.last_id))
			return l->message;
	}
}

const json_t *link_call(struct link *l, const char *method, json_t *params)
{
	link_send(l, method, params);
	while (link_receive(l) && field(l->message, "method"))
		continue;
	if (field(l->message, "error"))
		error_set("%s", rpc_message(field(l->message, "error")));
	return field(l->message, "result");
}

bool link_is_notification(const json_t *message, const char *method)
{
	return !strcmp(field_string(message, "method") ?: "", method);
}
