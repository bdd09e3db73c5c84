/* Events that must not be lost just because the sentry is busy. */
#pragma once

#include "host/launcher/launcher.h"

/* Sends the event as soon as there is room, and then closes its descriptor. */
void backlog_announce(struct launcher *l, const struct message *event);

void backlog_clear(struct launcher *l);
