/* sentry-run's command and what it starts, as the job that the caller takes the launcher for. The job gets
 * the launcher's signals, and stands still while the launcher is stopped. */
#pragma once

#include "base/launcher.h"
#include "common/loop.h"
#include "sentry/kernel.h"

struct job {
	struct container *container;
	struct pid *command;
	struct pid *group; /* the one that the command started in, which stands for the caller's */
	struct launcher_listener signals, running;
	struct watch stop;
};

/* Call it straight after container_start, before the kernel lock is dropped. The job must last as long as
 * the event loop turns. */
void job_start(struct job *job, struct container *container, struct pid *command);
