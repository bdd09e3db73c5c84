/* Passes clients' connections on to the sentry, and holds the descriptors that they leave with the launcher.
 */
#include "host/launcher/control.h"

static void on_control(struct watch *watch, uint32_t events)
{
	struct message m;
	int err = message_receive(watch->fd, &m, MSG_DONTWAIT);
	if (!err && m.type == MESSAGE_CLIENT)
		launcher_announce(container_of(watch, struct launcher, control), &m);
	if (!err && m.type != MESSAGE_KEEP_OPEN)
		message_close(&m);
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
