/* Reads, writes and polls shared host descriptors, for inherited standard streams and the console. */
#include "fs/host_stream.h"

#include <limits.h>

#include "base/limits.h"
#include "fs/tty/screen.h"

static void on_ready(struct watch *watch, uint32_t events)
{
	wait_wake(container_of(watch, struct host_stream, watch)->waiters,
		  events & (POLLHUP | POLLERR) ? 0 : events);
}

void host_stream_init(struct host_stream *s, int fd, enum host_stream_method method, uint32_t flags,
		      struct wait_queue *waiters)
{
	uint32_t access = flags & O_ACCMODE;
	*s = (struct host_stream){
		.watch = { .fd = fd, .ready = on_ready },
		.method = method,
		.directions = (access != O_WRONLY ? POLLIN : 0) | (access != O_RDONLY ? POLLOUT : 0),
		.waiters = waiters,
	};
}

void host_stream_close(struct host_stream *s)
{
	list_remove(&s->lent_link);
	screen_free(s->screen);
	watch_cancel(&s->watch);
	host_close(s->watch.fd);
}

static void close_once_unused(struct host_stream *s)
{
	if (s->transfers)
		return;
	host_close(s->watch.fd);
	s->watch.fd = -1;
}

void host_streams_revoke(struct list *lent)
{
	for (struct host_stream *s; (s = list_first(lent, struct host_stream, lent_link));) {
		list_remove(&s->lent_link);
		s->revoked = true;
		watch_cancel(&s->watch);
		if (s->screen)
			screen_drop_unsent(s->screen);
		close_once_unused(s);
		wait_wake(s->waiters, 0);
	}
}

static uint32_t poll_now(const struct host_stream *s, uint32_t events)
{
	if (s->revoked)
		return events & s->directions;
	struct pollfd polled = { .fd = s->watch.fd, .events = (short)events };
	return host_ppoll(&polled, 1, &(struct timespec){ 0 }, NULL) > 0 ? polled.revents : 0;
}

uint32_t host_stream_poll(struct host_stream *s)
{
	uint32_t events = poll_now(s, s->directions | POLLRDHUP);
	core.host_generation++;
	/* A watch on what has hung up would fire at once, for ever. */
	if (s->directions & ~events && !(events & (POLLHUP | POLLERR)))
		watch_arm(&s->watch, s->directions & ~events);
	return events | (events & POLLIN ? POLLRDNORM : 0) | (events & POLLOUT ? POLLWRNORM : 0);
}

static ssize_t call_host(int fd, enum host_stream_method method, uint32_t direction, struct iovec data)
{
	if (method == STREAM_BY_MSG_DONTWAIT) {
		struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
		return direction == POLLIN ? host_recvmsg(fd, &message, MSG_DONTWAIT)
					   : host_sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	int flags = method == STREAM_BY_RWF_NOWAIT ? RWF_NOWAIT : 0;
	return direction == POLLIN ? host_pread(fd, data.iov_base, data.iov_len, -1, flags)
				   : host_pwrite(fd, data.iov_base, data.iov_len, -1, flags);
}

static ssize_t poll_and_call(struct host_stream *s, uint32_t direction, struct iovec data)
{
	WITH_MUTEX(&s->polling); /* or two threads could act on one answer */
	if (s->revoked || !poll_now(s, direction))
		return -EAGAIN;
	if (direction == POLLOUT)
		data.iov_len = MIN(data.iov_len, PIPE_BUF);
	return UNLOCKED(call_host(s->watch.fd, STREAM_BY_POLLING, direction, data));
}

static ssize_t transfer(struct host_stream *s, uint32_t direction, struct iovec data)
{
	enum host_stream_method method = s->method;
	ssize_t moved = -EOPNOTSUPP, when_revoked = direction == POLLIN ? 0 : (ssize_t)data.iov_len;
	if (s->revoked)
		return when_revoked;
	s->transfers++;
	if (method != STREAM_BY_POLLING)
		moved = UNLOCKED(call_host(s->watch.fd, method, direction, data));
	if (moved == -EOPNOTSUPP && method <= STREAM_BY_POLLING) {
		s->method = STREAM_BY_POLLING;
		moved = poll_and_call(s, direction, data);
	}
	s->transfers--;
	if (s->revoked) {
		close_once_unused(s);
		return when_revoked;
	}
	core.host_generation += direction == POLLIN;
	if (moved == -EINTR)
		moved = -EAGAIN;
	/* An edge-triggered reader takes a short read to mean that it may wait. */
	bool watched = moved > 0 && direction == POLLIN && !list_empty(&s->waiters->entries);
	if (moved == -EAGAIN || watched)
		watch_arm(&s->watch, direction);
	return moved;
}

ssize_t host_stream_read(struct host_stream *s, void *buf, size_t size)
{
	return transfer(s, POLLIN, (struct iovec){ buf, size });
}

ssize_t host_stream_write(struct host_stream *s, const void *buf, size_t size)
{
	return transfer(s, POLLOUT, (struct iovec){ (void *)buf, size });
}

ssize_t host_stream_write_output(struct host_stream *s, const void *buf, size_t size)
{
	size_t room = output_reserve(size);
	ssize_t written = 0;
	if (room || !size)
		written = s->screen ? screen_write(s->screen, buf, room) : host_stream_write(s, buf, room);
	return output_settle(size, room, written);
}
