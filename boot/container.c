/* The requests that look at a living container, or change it. */
#include <stdio.h>

#include "boot/server.h"
#include "sentry/cpu_time.h"
#include "sentry/mm.h"
#include "sentry/terminal.h"

struct client *creator_find(const struct server *s, const char *id)
{
	list_for_each(creator, &s->creators, struct client, creator_link)
		if (id && !strcmp(creator->id, id) && !creator->ended)
			return creator;
	return NULL;
}

static enum status status_of(const struct client *creator)
{
	if (!creator)
		return STATUS_STOPPED;
	if (creator->container->paused && !creator->server->launcher_stopped)
		return STATUS_PAUSED;
	return creator->started ? STATUS_RUNNING : STATUS_CREATED;
}

struct message refusal_by_status(const struct client *creator)
{
	return (struct message){ MESSAGE_FAILED, .failure = { FAILED_STATUS, status_of(creator) } };
}

struct message handle_status(struct client *client, struct message *request)
{
	return reply_of(status_of(creator_find(client->server, request->control.id)));
}

struct message handle_start(struct client *client, struct message *request)
{
	struct client *creator = creator_find(client->server, request->control.id);
	if (status_of(creator) != STATUS_CREATED)
		return refusal_by_status(creator);
	creator->started = true;
	wait_wake(&creator->start, 0);
	restoring_start(creator);
	return reply_of(0);
}

struct message handle_kill(struct client *client, struct message *request)
{
	struct client *creator = creator_find(client->server, request->control.id);
	int signo = request->control.signal;
	if (!creator)
		return refusal_by_status(creator);
	if (request->control.process.command)
		container_signal_command(creator->container, request->control.process.command, signo);
	else if (signo && request->control.all)
		container_signal(creator->container, signo);
	else
		process_signal(creator, signo, SIGNAL_FOR_COMMAND);
	return reply_of(0);
}

struct message handle_pause(struct client *client, struct message *request)
{
	const struct client *creator = creator_find(client->server, request->control.id);
	bool paused = request->type == MESSAGE_PAUSE;
	if (!creator || creator->container->paused == paused)
		return refusal_by_status(creator);
	container_pause(creator->container, paused);
	return reply_of(0);
}

void container_set_limits(struct container *c, const struct guest_limits *limits)
{
	int64_t tasks = limits->tasks < 0 ? ENGINE_TASKS_MAX : MIN(limits->tasks, ENGINE_TASKS_MAX);
	if (tasks)
		c->tasks.limit = tasks + 1; /* and its init */
	if (limits->memory_bytes)
		c->memory_bytes = MAX(limits->memory_bytes, 0);
	if (limits->cpu_quota_us)
		c->cpu_quota_us = MAX(limits->cpu_quota_us, 0);
}

struct message handle_update(struct client *client, struct message *request)
{
	const struct client *creator = creator_find(client->server, request->control.id);
	if (!creator)
		return refusal_by_status(creator);
	container_set_limits(creator->container, &request->control.limits);
	container_set_cpus(creator->container, &request->control.cpus);
	if (creator->is_first) /* the sentry shares its cpuset, and must not spin for a missing processor
				*/
		core.cpu_count = CPU_COUNT(&creator->container->cpus);
	return reply_of(0);
}

struct message handle_list(struct client *client, struct message *request)
{
	const struct client *creator = creator_find(client->server, request->control.id);
	if (!creator)
		return refusal_by_status(creator);
	const struct container *c = creator->container;
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link) {
		const struct task *alive = list_first(&t->process->tasks, struct task, process_link);
		if (t->container != c || t == c->init || t != alive)
			continue;
		struct message row = { MESSAGE_PROCESS };
		row.listed =
			(struct message_listed){ .stub = t->mm ? space_host_pid(t->mm->space) : 0,
						 .pid = pid_nr(t->process->pid, c->init->ns.pid),
						 .parent = pid_nr(t->process->parent->pid, c->init->ns.pid),
						 .uid = t->caller.cred->uid.effective,
						 .state = task_state(t),
						 .cpu_ns = cpu_time_total(process_cpu_time(t->process)),
						 .age_ns = monotonic_now() - t->process->leader->start_ns,
						 .terminal = terminal_device(t->process) };
		snprintf(row.listed.name, sizeof row.listed.name, "%s", t->comm);
		client_send(client, &row);
	}
	return reply_of((int64_t)c->tasks.used - 1);
}
