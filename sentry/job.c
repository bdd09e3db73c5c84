/* The sentry's side of host/launcher/job.c and host/launcher/stop_notice.c. */
#include "sentry/job.h"

#include "sentry/terminal.h"

/* A command that has made a group of its own would natively, as a rule, have led the caller's already. */
static void signal_everyone(struct job *job, struct process *command, int signo)
{
	signal_group(job->group, signo);
	if (command->group != job->group)
		signal_group(command->group, signo);
}

static void on_signal(struct launcher_listener *listener, struct message *event)
{
	struct job *job = container_of(listener, struct job, signals);
	if (!job->command->task)
		return;
	struct process *command = job->command->task->process;
	const struct pid *foreground = terminal_foreground(command);
	int signo = event->signal.number;
	if (event->signal.target == SIGNAL_FOR_COMMAND)
		signal_process(command, signo);
	else if (event->signal.target == SIGNAL_FOR_FOREGROUND && foreground && foreground != job->group)
		terminal_signal(command, signo);
	else
		signal_everyone(job, command, signo);
}

static void close_pipe(struct job *job)
{
	watch_cancel(&job->stop);
	if (job->stop.fd >= 0)
		host_close(job->stop.fd);
	job->stop.fd = -1;
}

static void on_stop(struct watch *stop, uint32_t events)
{
	struct job *job = container_of(stop, struct job, stop);
	close_pipe(job);
	container_pause(job->container, true);
}

static void on_running(struct launcher_listener *listener, struct message *event)
{
	struct job *job = container_of(listener, struct job, running);
	close_pipe(job);
	if (event->has_fd) {
		event->has_fd = false;
		job->stop.fd = event->fd;
		watch_arm(&job->stop, POLLHUP);
	}
	container_pause(job->container, false);
}

void job_start(struct job *job, struct container *container, struct pid *command)
{
	*job = (struct job){ .container = container,
			     .command = command,
			     .group = pid_get(command->task->process->group),
			     .signals = { MESSAGE_SIGNAL, on_signal },
			     .running = { MESSAGE_RUNNING, on_running },
			     .stop = { .fd = -1, .ready = on_stop } };
	launcher_listen(&job->signals);
	launcher_listen(&job->running);
	container_pause(container, true); /* until the launcher is ready to pass on signals and stops */
}
