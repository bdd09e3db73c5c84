/* Answers a request, and asks the sentry on its behalf. */
#include <stdio.h>

#include "cmd/box/server/server.h"
#include "common/protocol/codec.h"
#include "host/file.h"

enum { ERRNO_MAX = 4095 };

void request_free(struct request *r)
{
	struct connection *c = r->connection;
	c->held_bytes -= r->size;
	c->sentry_calls -= r->calls_sentry;
	if (!(c->reading.events & POLLIN)) /* it may have been held back for this one */
		timer_start(&c->resume, 0);
	list_remove(&r->link);
	list_remove(&r->queue_link);
	timer_stop(&r->timer);
	watch_cancel(&r->call);
	close_if_open(&r->call.fd);
	close_if_open(&r->file);
	while (r->fd_count)
		close(r->fds[--r->fd_count]);
	codec_storage_free(&r->storage);
	json_decref(r->id);
	json_decref(r->params);
	free(r);
}

static void respond(struct request *r, const char *key, json_t *value)
{
	if (r->id)
		connection_send(r->connection,
				json_pack("{ss sO sO}", "jsonrpc", "2.0", "id", r->id, key, value));
	json_decref(value);
	request_free(r);
}

void request_answer(struct request *r, json_t *result)
{
	respond(r, "result", result);
}

void request_fail(struct request *r, enum rpc_error code, json_t *data, const char *format, ...)
{
	char text[2 * PATH_MAX] __attribute__((uninitialized));
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	respond(r, "error",
		json_pack("{si so so*}", "code", code, "message", json_of_text(text), "data", data));
}

json_t *errno_describe(int err)
{
	return json_pack("{si ss}", "errno", err, "name", strerrorname_np(err) ?: "EUNKNOWN");
}

void request_fail_errno(struct request *r, const char *verb, int err)
{
	const char *cause = strerrordesc_np(-err) ?: "unknown error";
	if (r->subject)
		request_fail(r, RPC_SYSTEM, errno_describe(-err), "cannot %s \"%.4096s\": %s", verb,
			     r->subject, cause);
	else
		request_fail(r, RPC_SYSTEM, errno_describe(-err), "cannot %s: %s", verb, cause);
}

static void on_reply(struct watch *watch, uint32_t events)
{
	struct request *r = container_of(watch, struct request, call);
	struct message reply = { 0 };
	int err = message_receive(watch->fd, &reply, MSG_DONTWAIT);
	message_close(&reply);
	bool failed = !err && reply.type == MESSAGE_FAILED;
	if (err == -EAGAIN)
		watch_arm(watch, POLLIN);
	else if (err)
		request_fail(r, RPC_ENDED, NULL, "the box has ended, or has run out of descriptors");
	else if (failed && reply.failure.stage == FAILED_USER && reply.failure.error == ESRCH)
		request_fail(r, RPC_INVALID_PARAMS, NULL, NO_USER_FORMAT, param_string(r, "user"));
	else if (failed && reply.failure.stage == FAILED_SNAPSHOT)
		request_fail(r, RPC_REFUSED, NULL, "%s", reply.failure.path);
	else if (failed && reply.failure.stage == FAILED_STATUS) /* it is paused, or resumed, already */
		r->finish(r, -EALREADY);
	else if (failed)
		r->finish(r, -MAX(MIN(reply.failure.error, ERRNO_MAX), 1));
	else
		r->finish(r, MAX(reply.result, -ERRNO_MAX));
}

void request_count_call(struct request *r)
{
	r->calls_sentry = true;
	r->connection->sentry_calls++;
}

static int queue_call(int connection, const struct message *m)
{
	return message_send(connection, m, MSG_DONTWAIT);
}

void request_call(struct request *r, struct message *m, void (*finish)(struct request *r, int64_t result))
{
	m->wants_reply = true;
	m->has_fd = r->file >= 0;
	m->fd = r->file;
	m->control.id = "";
	int connection = box_dial(r->box, queue_call, m);
	if (connection < 0) {
		finish(r, connection);
		return;
	}
	request_count_call(r);
	r->finish = finish;
	r->call = (struct watch){ connection, on_reply };
	watch_arm(&r->call, POLLIN);
}

void request_check_file(const struct request *r)
{
	struct statx status;
	if (r->fd_count > 1 ||
	    (r->fd_count && (host_statx(*r->fds, "", &status) || !S_ISREG(status.stx_mode))))
		error_set("the request takes one descriptor, of a regular file");
}

int request_open_file(struct request *r)
{
	r->file = r->fd_count ? r->fds[--r->fd_count] : host_memfd_create("request");
	return MIN(r->file, 0);
}

int read_whole_file(int fd, size_t limit, struct buffer *out)
{
	struct statx status;
	int err = host_statx(fd, "", &status);
	if (err || status.stx_size > limit)
		return err ?: -EOVERFLOW;
	void *bytes = must_have(buffer_extend(out, status.stx_size));
	return host_pread(fd, bytes, out->size, 0, 0) == (ssize_t)out->size ? 0 : -EIO;
}
