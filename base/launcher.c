/* Requests to the launcher, one at a time, and its events. */
#include "base/launcher.h"

#include <pthread.h>

#include "base/wait.h"
#include "common/heap.h"
#include "common/loop.h"

struct launcher_line {
	int requests;
	pthread_mutex_t asking; /* its holder never waits for the kernel lock */
	struct watch events;
	struct list listeners;
};

static long exchange(struct launcher_line *line, struct message *m)
{
	int err = -ENOTCONN;
	m->wants_reply = true;
	if (line) {
		pthread_mutex_lock(&line->asking);
		err = message_send(line->requests, m, 0) ?: message_receive(line->requests, m, 0);
		pthread_mutex_unlock(&line->asking);
	}
	if (err)
		m->has_fd = false;
	return err ?: m->result;
}

long launcher_ask(struct message *m)
{
	long result = core.launcher ? UNLOCKED(exchange(core.launcher, m)) : exchange(NULL, m);
	core.host_generation++;
	return result;
}

long launcher_ask_locked(struct message *m)
{
	core.host_generation++;
	return exchange(core.launcher, m);
}

int launcher_tell(const struct message *m)
{
	assert(!m->wants_reply);
	return core.launcher ? message_send(core.launcher->requests, m, 0) : -ENOTCONN;
}

void launcher_listen(struct launcher_listener *listener)
{
	if (core.launcher)
		list_append(&core.launcher->listeners, &listener->link);
}

static void announce(struct launcher_line *line, struct message *event)
{
	list_for_each_safe(listener, &line->listeners, struct launcher_listener, link)
		if (listener->type == event->type)
			listener->hear(listener, event);
	message_close(event);
}

static void on_events(struct watch *watch, uint32_t ready)
{
	struct launcher_line *line = container_of(watch, struct launcher_line, events);
	struct message event;
	int err;
	while (!(err = message_receive(watch->fd, &event, MSG_DONTWAIT)))
		announce(line, &event);
	if (err == -EAGAIN)
		watch_arm(watch, POLLIN);
	else
		announce(line, &(struct message){ .type = MESSAGE_HALT });
}

int launcher_connect(int request_socket, int event_socket)
{
	struct launcher_line *line = kalloc(sizeof *line);
	if (!line)
		return -ENOMEM;
	line->requests = request_socket;
	line->events = (struct watch){ .fd = event_socket, .ready = on_events };
	watch_arm(&line->events, POLLIN);
	core.launcher = line;
	return 0;
}
