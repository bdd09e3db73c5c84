/* The helpers that sending, delivery and signal frames share, for sentry/signal/ only. */
#pragma once

#include "sentry/task.h"

enum signal_effect { EFFECT_IGNORE, EFFECT_STOP, EFFECT_KILL, EFFECT_HANDLER };

enum signal_effect signal_effect(const struct process *p, int signo);

/* Drops these signals from every queue of the process. */
void signals_discard(struct process *p, sigmask_t mask);

/* Finds a thread for each of these signals that is pending for the process. */
void signals_reassign(struct process *p, sigmask_t mask);

/* Brings t->caller.interrupted up to date. Only for the task itself, or one that is stopped. */
void signal_recheck(struct task *t);

/* Makes the guest enter a handler, which will return to the mask `blocked`. Returns 0 or -EFAULT. */
int signal_push_frame(struct task *t, const struct abi_sigaction *action, const siginfo_t *info,
		      sigmask_t blocked);

/* What a bad frame costs. */
void signal_force_segv(struct task *t);
