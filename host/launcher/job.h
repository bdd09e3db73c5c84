/* The launcher as the client of the sandbox's first process. To the shell that started it, the launcher
 * stands for that process: it passes signals on, and stops when the process does. */
#pragma once

#include "host/launcher/launcher.h"

/* Blocks every signal, and returns the descriptor from which they are read, or -1. */
int job_catch_signals(void);

/* The callback of the launcher's watch on that descriptor. */
void job_pass_signals(struct watch *watch, uint32_t events);

/* The first comes after the sentry's fork, and has it create the container and start the process. After the
 * second, reap l->probe. */
int job_start(struct launcher *l);
void job_finish(struct launcher *l);
