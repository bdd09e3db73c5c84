/* The control socket of a sandbox that outlives its command. The sentry can accept no connection, so each
 * client sends one end of a pair here, and the launcher passes it on. */
#pragma once

#include "host/launcher/launcher.h"

/* Starts reading it, and tells the command that the sandbox is ready. */
void control_start(struct launcher *l);
