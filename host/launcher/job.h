/* To the shell that started it, a trusted process stands for a guest's: it passes signals on, looks after the
 * terminal, and stops when the guest's process does. The launcher of sentry-run does so for the sandbox's
 * first process, and `sentry-box exec` for its command. */
#pragma once

#include "common/loop.h"
#include "common/protocol/message.h"
#include "host/helpers/group_probe.h"
#include "host/launcher/terminal.h"

struct launcher;

struct job {
	struct watch signals;
	struct terminal *terminal;
	void (*forward)(struct job *job, int signo, enum signal_target target);
	struct group_probe probe;
	pid_t sandbox_group; /* host processes that stop with it, or 0 */
	bool stop_forwarded;
};

/* Blocks every signal, and returns the descriptor from which they are read, or -1. */
int job_catch_signals(void);

/* The callback of the job's watch on that descriptor. */
void job_pass_signals(struct watch *watch, uint32_t events);

/* The guest's process has been stopped by this signal. Returns once this process has been continued. */
void job_follow_stop(struct job *job, int signo);

/* Answers a MESSAGE_TERMINAL, as a service does. */
int job_serve_terminal(struct job *job, const struct message *request, struct message *reply);

/* For the launcher. The first comes after the sentry's fork, and has it create the container and start the
 * process. After the second, reap the probe. */
int job_start(struct launcher *l);
void job_finish(struct launcher *l);
