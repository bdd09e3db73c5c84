/* To the shell that started it, the launcher stands for the command: it passes signals on, and stops when the
 * command does. */
#pragma once

#include "cmd/launcher.h"

/* Blocks every signal, and returns the descriptor from which they are read. */
int relay_open(void);

/* The callback of the launcher's watch on that descriptor. */
void relay_signals(struct watch *watch, uint32_t events);

/* The command has stopped: stops the launcher too, if that is a matter for the shell, and returns once it has
 * been continued. */
void relay_stop(struct launcher *l, int signo);

/* A stopped launcher must still end the sandbox on time. */
void relay_continue_after(uint64_t timeout_ns);
