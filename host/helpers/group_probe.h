/* A signal does not say whether it was sent to a process or to its whole group. So the launcher keeps a
 * second process in its group, the probe, and asks whether that has had the signal too. */
#pragma once

#include "common/types.h"

/* Zeroed, there is none. */
struct group_probe {
	pid_t pid, group;
	int socket;
};

/* `signals` is a non-blocking signalfd for every signal, and all of them are blocked. */
int group_probe_start(struct group_probe *probe, int signals);

/* Ask once for each signal that the launcher reads. */
bool group_probe_had(struct group_probe *probe, int signo);

/* The launcher has moved to another group. */
void group_probe_move(struct group_probe *probe, pid_t group);

/* The first has it exit, and the second waits for that. */
void group_probe_dismiss(const struct group_probe *probe);
void group_probe_reap(struct group_probe *probe);
