/* Controlling terminals: what ties fs/tty to sessions, process groups and signals. */
#pragma once

#include "sentry/task.h"

extern const struct job_control terminal_jobs;

/* A process that the launcher started, once it has its session, its root and its stdio: makes the
 * host's terminal, if it has one, its controlling terminal. */
void terminal_start(struct task *t);

/* Each keeps the kernel lock. */
void terminal_fork(struct process *child, const struct process *parent);
void terminal_setsid(struct process *p); /* it has left its session */
void terminal_exit(struct process *p);	 /* its last task is exiting, and it is still in its session */

/* A signal from outside for the job that `p` is: its group or, for the terminal's own signals, the group
 * to which it has handed the host's terminal. */
void terminal_signal(struct process *p, int signo);

/* Of its controlling terminal: 0 or NULL if it has none. The pid is borrowed. */
dev_t terminal_device(const struct process *p);
struct pid *terminal_foreground(const struct process *p);
