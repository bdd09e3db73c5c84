/* A process that runs in the foreground with a terminal has one of its own, as under runc. The command that
 * waits for it copies between that terminal and its own standard streams, which need not be a terminal. */
#pragma once

#include <poll.h>
#include <stdbool.h>

/* Takes the master. A command has one relay at most; without one, the other functions do nothing. */
void relay_open(int master);
bool relay_is_open(void);
void relay_close(void); /* the terminal hangs up once no process has the master */

/* Copies until `signals` can be read. The caller's terminal, if any, is raw from the first call on. */
void relay_run(int signals);

void relay_copy_size(void);

/* Copies what the process has left in its terminal, and restores the caller's. */
void relay_finish(void);
