/* The queue of events that wait for room in the sentry's socket. */
#include "host/launcher/backlog.h"

#include "host/alloc.h"
#include "host/network/publish.h"

/* An honest sentry never has more requests under way, and no connection is accepted while events wait. */
enum { BACKLOG_MAX = LOOKUPS_MAX + CONNECTS_MAX + PUBLISHED_PORTS_MAX };

struct waiting_event {
	struct list link;
	struct message event;
};

static void discard(struct network_state *state, struct waiting_event *waiting)
{
	if (waiting->event.has_fd)
		close(waiting->event.fd);
	list_remove(&waiting->link);
	state->backlog_count--;
	free(waiting);
}

static void send_waiting(struct watch *room, uint32_t events)
{
	struct launcher *l = container_of(room, struct launcher, network.room);
	list_for_each_safe(waiting, &l->network.backlog, struct waiting_event, link) {
		if (launcher_announce(l, &waiting->event) == -EAGAIN) {
			watch_arm(room, POLLOUT);
			return;
		}
		discard(&l->network, waiting);
	}
	publish_resume(l);
}

void backlog_announce(struct launcher *l, const struct message *event)
{
	struct network_state *state = &l->network;
	struct waiting_event *waiting = must_have(malloc(sizeof *waiting));
	waiting->event = *event;
	list_append(&state->backlog, &waiting->link);
	l->finished |= ++state->backlog_count > BACKLOG_MAX;
	state->room.fd = l->events;
	state->room.ready = send_waiting;
	send_waiting(&state->room, POLLOUT);
}

void backlog_clear(struct launcher *l)
{
	watch_cancel(&l->network.room);
	list_for_each_safe(waiting, &l->network.backlog, struct waiting_event, link)
		discard(&l->network, waiting);
}
