/* To the shell that started it, the launcher stands for the command: it passes signals on, and stops when the
 * command does. */
#pragma once

#include "host/launcher/launcher.h"

/* Blocks every signal, and returns the descriptor from which they are read. */
int relay_open(void);

/* The callback of the launcher's watch on that descriptor. */
void relay_signals(struct watch *watch, uint32_t events);

/* The command has stopped: stops the launcher too, if that is a matter for the shell, and returns once it has
 * been continued. */
void relay_stop(struct launcher *l, int signo);

/* The first comes after the sentry's fork, and lets the guest run. After the second, reap l->probe. */
void relay_start(struct launcher *l);
void relay_finish(struct launcher *l);
