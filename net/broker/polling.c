/* Lets a busy server look at its host sockets from its own epoll_wait. Through the event loop, each batch of
 * requests would wake two threads.
 *
 * A stream that has just had data is not watched by the loop, but put on a list that every epoll_wait polls.
 * The loop gets the list back before one of them sleeps, or if none has come for a millisecond. */
#include "base/x86_64.h"
#include "net/broker/stream.h"

#define POLL_GAP_MAX_NS NS_PER_MS
#define STREAM_IDLE_NS (4 * NS_PER_MS)
#define SPIN_NS (60 * NS_PER_US)

enum { POLLED_MAX = 128 };

void stream_stop_polling(struct stream *stream)
{
	stream->broker->polled_count -= list_linked(&stream->polled_link);
	list_remove(&stream->polled_link);
}

static void leave_to_loop(struct stream *stream)
{
	stream_stop_polling(stream);
	watch_arm(&stream->host, POLLIN);
}

static void leave_all_to_loop(struct broker *broker)
{
	list_for_each_safe(stream, &broker->polled, struct stream, polled_link)
		leave_to_loop(stream);
}

static void on_poll_timer(struct timer *timer)
{
	struct broker *broker = container_of(timer, struct broker, poll_timer);
	if (monotonic_now() < broker->polled_until)
		timer_start(timer, broker->polled_until);
	else
		leave_all_to_loop(broker);
}

void stream_await_data(struct stream *stream)
{
	struct broker *broker = stream->broker;
	const struct file *f = tcp_base(stream->tcp)->file;
	uint64_t now = monotonic_now();
	stream_stop_polling(stream);
	if (now >= broker->polled_until || broker->polled_count == POLLED_MAX || !f ||
	    list_empty(&f->epoll_items)) {
		watch_arm(&stream->host, POLLIN);
		return;
	}
	stream->polled_since = now;
	list_append(&broker->polled, &stream->polled_link);
	broker->polled_count++;
	broker->poll_timer.fire = on_poll_timer;
	if (!timer_running(&broker->poll_timer))
		timer_start(&broker->poll_timer, broker->polled_until);
}

static void poll_streams(struct broker *broker, uint64_t now)
{
	struct pollfd fds[POLLED_MAX] __attribute__((uninitialized));
	struct stream *streams[POLLED_MAX] __attribute__((uninitialized));
	size_t count = 0;
	list_for_each_safe(stream, &broker->polled, struct stream, polled_link) {
		if (now > stream->polled_since + STREAM_IDLE_NS) {
			leave_to_loop(stream);
			continue;
		}
		streams[count] = stream;
		fds[count++] = (struct pollfd){ stream->host.fd, POLLIN };
	}
	if (!count || host_ppoll(fds, count, &(struct timespec){ 0 }, NULL) <= 0)
		return;

	/* Reading one stream may end any other, so those yet to be read wait on a list. */
	struct list ready = { 0 };
	for (size_t i = 0; i < count; i++) {
		if (!fds[i].revents)
			continue;
		list_remove(&streams[i]->polled_link);
		list_append(&ready, &streams[i]->polled_link);
	}
	for (struct stream *stream; (stream = list_first(&ready, struct stream, polled_link));) {
		stream_stop_polling(stream);
		watch_fire(&stream->host, POLLIN);
	}
}

void broker_poll(struct caller *c, struct broker *broker, struct file *epoll, bool busy, bool may_wait)
{
	if (!busy && !broker->polled_count)
		return;
	uint64_t now = monotonic_now(), spin_end = now + SPIN_NS;
	if (busy)
		broker->polled_until = now + POLL_GAP_MAX_NS;
	for (; broker->polled_count; now = monotonic_now()) {
		poll_streams(broker, now);
		if (!may_wait || file_poll(c, epoll))
			return;
		if (now >= spin_end || c->interrupted || core.awake >= core.cpu_count)
			break;
		kernel_unlock();
		cpu_relax();
		kernel_lock();
	}
	leave_all_to_loop(broker);
}
