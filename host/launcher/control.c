/* Passes clients' connections on to the sentry, holds the descriptors that they leave with the launcher, and
 * ends an engine's sandbox with its last container. */
#include "host/launcher/control.h"

#include "host/alloc.h"

struct member {
	struct launcher *launcher;
	struct watch end; /* on the pidfd of a proxy process */
};

/* This does not rest on the sentry, which may be stuck or taken over. */
static void on_member_ended(struct watch *watch, uint32_t events)
{
	struct member *member = container_of(watch, struct member, end);
	if (!--member->launcher->member_count)
		member->launcher->finished = true;
	watch_cancel(watch);
	close(watch->fd);
	free(member);
}

static void add_member(struct launcher *l, int pidfd)
{
	struct member *member = must_have(malloc(sizeof *member));
	*member = (struct member){ l, { pidfd, on_member_ended } };
	l->member_count++;
	watch_arm(&member->end, POLLIN);
}

static void take(struct launcher *l, struct message *m)
{
	if (m->type == MESSAGE_CLIENT)
		launcher_announce(l, m);
	if (m->type == MESSAGE_MEMBER && m->has_fd)
		add_member(l, m->fd);
	else if (m->type != MESSAGE_KEEP_OPEN)
		message_close(m);
}

static void on_control(struct watch *watch, uint32_t events)
{
	struct message m;
	if (!message_receive(watch->fd, &m, MSG_DONTWAIT))
		take(container_of(watch, struct launcher, control), &m);
	watch_arm(watch, POLLIN);
}

void control_start(struct launcher *l)
{
	l->control = (struct watch){ l->sandbox->control, on_control };
	watch_arm(&l->control, POLLIN);
	message_send(l->sandbox->ready, &(struct message){ MESSAGE_REPLY, .result = l->sentry }, 0);
	close(l->sandbox->ready);
	l->sandbox->ready = -1;
}
