/* Sends requests to a box, and reads its messages. */
#include "cmd/box/rpc.h"

#include <sys/socket.h>

#include "cmd/box/state.h"
#include "cmd/fatal.h"
#include "hostfilter/host.h"

enum { READ_BYTES = 64 << 10 };

struct rpc rpc_open(const char *name)
{
	int fd = state_connect(name, 0);
	if (fd < 0)
		state_explain(name);
	return (struct rpc){ name, fd };
}

static bool send_line(int socket, struct iovec rest, const int *fds, size_t fd_count)
{
	size_t fd_bytes = fd_count * sizeof *fds;
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(REQUEST_FDS_MAX * sizeof *fds)];
	} rights = { .header = { CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS } };
	if (fd_count)
		memcpy(CMSG_DATA(&rights.header), fds, fd_bytes);
	struct msghdr message = { .msg_iov = &rest,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = fd_count ? CMSG_SPACE(fd_bytes) : 0 };
	while (rest.iov_len) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
		if (sent < 0 && errno != EPIPE && errno != ECONNRESET)
			fatal("cannot send a request to the box: %m");
		if (sent < 0)
			return false;
		rest = (struct iovec){ (char *)rest.iov_base + sent, rest.iov_len - sent };
		message.msg_controllen = 0;
	}
	return true;
}

json_int_t rpc_send(struct rpc *rpc, const char *method, json_t *params, const int *fds, size_t fd_count)
{
	if (fd_count > REQUEST_FDS_MAX)
		fatal("a command can inherit at most %d descriptors", REQUEST_FDS_MAX);
	AUTO_JSON request =
		json_pack("{ss sI ss so* so*}", "jsonrpc", "2.0", "id", ++rpc->last_id, "method", method,
			  "params", params, "fds", fd_count ? json_integer((json_int_t)fd_count) : NULL);
	AUTO_BUFFER line = { 0 };
	message_append(&line, request);
	return send_line(rpc->fd, (struct iovec){ line.data, line.size }, fds, fd_count) ? rpc->last_id : 0;
}

bool rpc_read(struct rpc *rpc)
{
	char bytes[READ_BYTES] __attribute__((uninitialized));
	ssize_t got = TEMP_FAILURE_RETRY(read(rpc->fd, bytes, sizeof bytes));
	if (got > 0)
		memcpy(must_have(buffer_extend(&rpc->in.bytes, got)), bytes, got);
	return got > 0;
}

json_t *rpc_next(struct rpc *rpc)
{
	for (struct reader line; queue_peek_line(&rpc->in, &line);) {
		AUTO_JSON message = json_loadb((const char *)line.next, line.left, 0, NULL);
		queue_drop(&rpc->in, line.left);
		if (!json_is_object(message))
			fatal("the box \"%s\" has sent a line that is no message", rpc->name);
		if (strcmp(field_string(message, "method") ?: "", "note") != 0)
			return steal(message);
		say("%s", field_string(message, "params.message") ?: "");
	}
	return NULL;
}

json_t *rpc_try(struct rpc *rpc, const char *method, json_t *params, int fd)
{
	json_decref(steal(rpc->error));
	json_int_t id = rpc_send(rpc, method, params, &fd, fd >= 0);
	for (;;) {
		AUTO_JSON message = rpc_next(rpc);
		if (!id || (!message && !rpc_read(rpc)))
			fatal("the box \"%s\" has ended", rpc->name);
		rpc->error = json_incref(json_object_get(message, "error"));
		if (rpc->error || json_integer_value(json_object_get(message, "id")) == id)
			return json_incref(json_object_get(message, "result"));
	}
}

json_t *rpc_call(struct rpc *rpc, const char *method, json_t *params)
{
	json_t *result = rpc_try(rpc, method, params, -1);
	if (!result)
		fatal("%s", rpc_message(rpc->error));
	return result;
}

const char *rpc_message(const json_t *error)
{
	return field_string(error, "message") ?: "the box's answer makes no sense";
}

int rpc_errno(const json_t *error)
{
	return (int)field_number(error, "data.errno");
}

char *text_value(const json_t *value)
{
	AUTO_BUFFER text = { 0 };
	return must_have(strdup(text_decode(value, &text) ? text.data : ""));
}
