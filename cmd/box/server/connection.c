/* A client's connection: reading its lines, sending its messages, and holding it back when it is behind. */
#include "cmd/box/server/server.h"

enum { READ_BYTES = 64 << 10 };

/* Past the first, its commands' output waits. Past any of the others, so do its requests. */
enum { OUTPUT_ROOM_BYTES = 256 << 10, UNSENT_BYTES_MAX = 4 << 20, HELD_BYTES_MAX = 32 << 20, CALLS_MAX = 16 };

bool connection_has_room(const struct connection *c)
{
	return queue_size(&c->out) < OUTPUT_ROOM_BYTES;
}

static bool takes_requests(const struct connection *c)
{
	return !c->closing && queue_size(&c->out) < UNSENT_BYTES_MAX && c->held_bytes < HELD_BYTES_MAX &&
	       c->sentry_calls < CALLS_MAX;
}

void connection_flush(struct connection *c)
{
	struct iovec unsent = { c->out.bytes.data + c->out.taken, queue_size(&c->out) };
	ssize_t sent = host_sendmsg(c->writing.fd, &(struct msghdr){ .msg_iov = &unsent, .msg_iovlen = 1 },
				    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0 && sent != -EAGAIN && sent != -EINTR) {
		c->closing = true;
		sent = (ssize_t)unsent.iov_len;
	}
	queue_drop(&c->out, MAX(sent, 0));
	if (queue_size(&c->out) || c->closing)
		watch_arm(&c->writing, POLLOUT);
}

void connection_send(struct connection *c, json_t *message)
{
	bool was_idle = !queue_size(&c->out);
	message_append(&c->out.bytes, message);
	json_decref(message);
	if (was_idle)
		connection_flush(c);
}

void connection_notify(struct connection *c, const char *name, json_t *params)
{
	connection_send(c, json_pack("{ss ss so}", "jsonrpc", "2.0", "method", name, "params", params));
}

void connection_close(struct connection *c)
{
	struct box *box = c->box;
	c->closing = true;
	for (struct box_command *command;
	     (command = list_first(&c->attached, struct box_command, owner_link));)
		command_end(command, SIGKILL);
	for (struct request *r; (r = list_first(&c->requests, struct request, link));)
		request_free(r);
	while (c->fd_count)
		close(c->fds[--c->fd_count]);
	watch_cancel(&c->reading);
	watch_cancel(&c->writing);
	timer_stop(&c->resume);
	close(c->reading.fd);
	buffer_free(&c->in.bytes);
	buffer_free(&c->out.bytes);
	list_remove(&c->link);
	box_note_use(box, c->has_used_box);
	free(c);
}

static void refuse_long_line(struct connection *c)
{
	c->closing = true;
	connection_send(c, json_pack("{ss sn s{si ss}}", "jsonrpc", "2.0", "id", "error", "code",
				     RPC_PARSE_ERROR, "message", "the line is longer than 8 MiB"));
}

static void take_lines(struct connection *c)
{
	while (takes_requests(c)) {
		struct reader line;
		bool whole = queue_peek_line(&c->in, &line);
		if (c->in.scanned > LINE_BYTES_MAX)
			refuse_long_line(c);
		if (!whole || c->closing)
			break;
		request_dispatch(c, line);
		queue_drop(&c->in, line.left);
	}
	watch_cancel(&c->reading);
	watch_arm(&c->reading, takes_requests(c) ? POLLIN : POLLRDHUP);
}

static void keep_descriptors(struct connection *c, struct msghdr *message)
{
	for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
		size_t count =
			part->cmsg_type == SCM_RIGHTS ? (part->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
		for (size_t i = 0; i < count; i++) {
			int fd;
			memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
			if (c->fd_count < ARRAY_SIZE(c->fds))
				c->fds[c->fd_count++] = fd;
			else
				close(fd);
		}
	}
}

/* Returns false at the end of the stream. */
static bool receive(struct connection *c)
{
	char bytes[READ_BYTES] __attribute__((uninitialized));
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof c->fds)];
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, sizeof bytes },
				  .msg_iovlen = 1,
				  .msg_control = rights,
				  .msg_controllen = sizeof rights };
	ssize_t got = host_recvmsg(c->reading.fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (got <= 0)
		return got == -EAGAIN || got == -EINTR;
	keep_descriptors(c, &message);
	memcpy(must_have(buffer_extend(&c->in.bytes, got)), bytes, got);
	return true;
}

static void on_readable(struct watch *watch, uint32_t events)
{
	struct connection *c = container_of(watch, struct connection, reading);
	bool is_open = takes_requests(c) ? receive(c) : !(events & (POLLRDHUP | POLLHUP | POLLERR));
	if (is_open)
		take_lines(c);
	else
		connection_close(c);
}

static void on_writable(struct watch *watch, uint32_t events)
{
	struct connection *c = container_of(watch, struct connection, writing);
	if (queue_size(&c->out))
		connection_flush(c);
	if (c->closing && !queue_size(&c->out)) {
		connection_close(c);
		return;
	}
	list_for_each(command, &c->attached, struct box_command, owner_link)
		command_read_output(command);
	take_lines(c);
}

static void on_resume(struct timer *timer)
{
	take_lines(container_of(timer, struct connection, resume));
}

void connection_new(struct box *box, int fd)
{
	struct connection *c = must_have(malloc(sizeof *c));
	*c = (struct connection){ box, .reading = { fd, on_readable }, .writing = { fd, on_writable },
				  .resume.fire = on_resume };
	list_append(&box->connections, &c->link);
	box_note_use(box, false);
	on_readable(&c->reading, POLLIN); /* as a rule, the first request is there already */
}
