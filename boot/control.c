/* The orders that look at a living container, or change it. */
#include <stdio.h>

#include "boot/container.h"
#include "boot/state.h"
#include "sentry/mm.h"
#include "sentry/task.h"

struct tenant *tenant_find(const struct server *s, const char *id)
{
	list_for_each(tenant, &s->tenants, struct tenant, link)
		if (!strcmp(tenant->id, id) && !tenant->first->ended)
			return tenant;
	return NULL;
}

static enum status status_of(const struct tenant *tenant)
{
	if (!tenant)
		return STATUS_STOPPED;
	return tenant->container->paused ? STATUS_PAUSED : tenant->started ? STATUS_RUNNING : STATUS_CREATED;
}

struct packet tenant_refusal(const struct tenant *tenant)
{
	return (struct packet){ ANSWER_FAILED, STEP_STATUS, status_of(tenant) };
}

struct packet order_status(struct client *client, struct packet *order)
{
	return answer_done(status_of(tenant_find(client->server, order->text)));
}

struct packet order_start(struct client *client, struct packet *order)
{
	struct tenant *tenant = tenant_find(client->server, order->text);
	if (status_of(tenant) != STATUS_CREATED)
		return tenant_refusal(tenant);
	tenant->started = true;
	wait_wake(&tenant->start, 0);
	return answer_done(0);
}

struct packet order_kill(struct client *client, struct packet *order)
{
	const struct tenant *tenant = tenant_find(client->server, order->text);
	if (!tenant)
		return tenant_refusal(tenant);
	if (order->value && order->detail)
		container_signal(tenant->container, (int)order->value);
	else if (order->value)
		kernel_signal(tenant->first->pid, (int)order->value, false);
	return answer_done(0);
}

struct packet order_pause(struct client *client, struct packet *order)
{
	const struct tenant *tenant = tenant_find(client->server, order->text);
	if (!tenant || tenant->container->paused == (bool)order->value)
		return tenant_refusal(tenant);
	container_pause(tenant->container, order->value);
	return answer_done(0);
}

struct packet order_limit(struct client *client, struct packet *order)
{
	const struct tenant *tenant = tenant_find(client->server, order->text);
	if (!tenant)
		return tenant_refusal(tenant);
	furnish_limit(tenant->container, order->detail, order->value);
	return answer_done(0);
}

struct packet order_cpus(struct client *client, struct packet *order)
{
	const struct tenant *tenant = tenant_find(client->server, order->text);
	cpu_set_t cpus;
	if (!tenant)
		return tenant_refusal(tenant);
	if (order->fd_count != 1 || host_pread(*order->fds, &cpus, sizeof cpus, 0, 0) != sizeof cpus)
		return answer_foreign();
	container_set_cpus(tenant->container, &cpus);
	if (tenant->founder) /* the sentry shares its cpuset, and must not spin for a missing processor */
		core.cpu_count = CPU_COUNT(&tenant->container->cpus);
	return answer_done(0);
}

struct packet order_list(struct client *client, struct packet *order)
{
	const struct tenant *tenant = tenant_find(client->server, order->text);
	if (!tenant)
		return tenant_refusal(tenant);
	const struct container *c = tenant->container;
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link) {
		const struct task *alive = list_first(&t->process->tasks, struct task, process_link);
		if (t->container != c || t == c->init || t != alive)
			continue;
		struct packet row = { ANSWER_LISTED, .value = t->mm ? space_host_pid(t->mm->space) : 0 };
		snprintf(row.text, sizeof row.text, "%-8u %-7d %-7d %c     %s", t->caller.cred->uid.effective,
			 pid_nr(t->process->pid, c->init->ns.pid),
			 pid_nr(t->process->parent->pid, c->init->ns.pid), task_state(t), t->comm);
		client_answer(client, row);
	}
	return answer_done((int64_t)c->tasks.used - 1);
}
