/* A signal does not say whether it was sent to a process or to its whole group. So the launcher keeps a
 * second process in its group, the probe, and asks whether that has had the signal too. */
#pragma once

#include "host/helpers/helper.h"

/* Zeroed, there is none. */
struct group_probe {
	struct helper_process process;
	pid_t group;
};

/* `signals` is a non-blocking signalfd for every signal, and all of them are blocked. */
int group_probe_start(struct group_probe *probe, int signals);

/* Ask once for each signal that the launcher reads. */
bool group_probe_had(struct group_probe *probe, int signo);

/* The launcher has moved to another group. */
void group_probe_move(struct group_probe *probe, pid_t group);

/* Has it exit. helper_reap waits for that. */
void group_probe_dismiss(const struct group_probe *probe);
