/* The launcher's connections on an engine's sentry's behalf. */
#pragma once

#include "host/launcher/launcher.h"

/* As struct engine's `dial`. A socket's file must be the one that is now at one of the engine's
 * `host_sockets`; any other gets -EPERM. */
int dial_for_sentry(const struct engine *engine, const struct message *request);
