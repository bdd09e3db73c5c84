/* Outgoing connections. The launcher resolves names and makes connections, and only those that the rules
 * allow: a sentry that was taken over gets no further than they do. */
#pragma once

#include "host/launcher/launcher.h"

/* Around the life of a sentry. Start it after the sentry's fork, and before the launcher's lockdown. */
int egress_start(struct launcher *l);
void egress_stop(struct launcher *l);
