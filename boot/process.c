/* The orders that start a process: a container's first, or an exec. */
#include <sys/mman.h>

#include "boot/container.h"
#include "boot/state.h"
#include "common/heap.h"
#include "sentry/mm.h"
#include "sentry/task.h"
#include "syscalls/recorder.h"

enum { STDIO_COUNT = 3 };

static struct host_stdio *preserved_at(const struct client *client, size_t index)
{
	struct host_stdio *all = (struct host_stdio *)client->preserved.data;
	return index < client->preserved.size / sizeof *all ? &all[index] : NULL;
}

static int install_preserved(struct client *client, struct task *t)
{
	struct host_stdio *host;
	for (int i = 0; (host = preserved_at(client, i)); i++) {
		const struct host_stdio taken = *host;
		host->fd = -1;
		int err = stdio_install_at(&t->caller, t->files, STDIO_COUNT + i, &taken);
		if (err)
			return err;
	}
	return 0;
}

/* A container's first process waits here, between `create` and `start`. */
static int on_found(void *context, struct task *t)
{
	struct client *client = context;
	struct tenant *tenant = client->tenant;
	int err = install_preserved(client, t);
	if (err)
		return err;
	client_answer(client, answer_done(tenant ? tenant->seed : 0));
	while (tenant && !tenant->started)
		if (wait_killable(&t->caller, &tenant->start))
			return -EINTR;
	return 0;
}

static void end_process(struct client *client, struct packet last_word)
{
	client_answer(client, last_word);
	client->ended = true;
	chore_schedule(&client->chore);
}

static void on_failed(void *client, bool in_cwd, int err)
{
	end_process(client, answer_failed(in_cwd ? STEP_CWD : STEP_EXEC, err, ""));
}

static void on_exited(void *client, int wait_status)
{
	end_process(client, (struct packet){ ANSWER_EXITED, .value = wait_status });
}

static int start_process(struct client *client, struct container *c, struct parcel *parcel,
			 struct packet *order)
{
	struct process_spec *spec = &parcel->process;
	for (int fd = 0; fd < STDIO_COUNT; fd++)
		spec->stdio[fd].fd = order->fds[1 + fd];
	spec->terms = &parcel->terms;
	spec->found = on_found;
	spec->failed = on_failed;
	spec->exited = on_exited;
	spec->context = client;
	int err = furnish_home(c, parcel) ?: container_start(c, spec, &client->pid);
	if (!err)
		order->fd_count = 1; /* the rest are the process's now */
	return err;
}

static int find_shared(const struct server *s, const struct container_plan *plan, struct namespaces *out)
{
	const struct namespaces *of[SHARED_KIND_COUNT];
	static const struct namespaces none;
	for (int kind = 0; kind < SHARED_KIND_COUNT; kind++) {
		const struct tenant *sharer =
			plan->sharers[kind] ? tenant_find(s, plan->sharers[kind]) : NULL;
		if (plan->sharers[kind] && !sharer)
			return -ESRCH;
		of[kind] = sharer ? &sharer->container->init->ns : &none;
	}
	*out = (struct namespaces){ .net = of[SHARED_NET]->net,
				    .ipc = of[SHARED_IPC]->ipc,
				    .uts = of[SHARED_UTS]->uts,
				    .pid = of[SHARED_PID]->pid };
	return 0;
}

/* The first container's init acts for the kernel from then on. */
static void found_sandbox(struct server *s, struct task *init)
{
	wiring_start(&s->wiring, init->ns.net, s->mirrors);
	s->conduits = (struct conduits){ &s->agenda, &init->caller };
	host_sockets_start(&s->host_sockets, &s->conduits);
}

static int move_in(struct client *client, struct furnishing *f)
{
	struct server *s = client->server;
	struct tenant *tenant = client->tenant;
	struct namespaces shared;
	int err = find_shared(s, f->plan, &shared) ?: furnish_container(f, &shared, &tenant->container);
	if (err)
		return err;
	tenant->container->record = client->record;
	tenant->seed = stock_seed(tenant->container->stock, !tenant->founder);
	if (tenant->founder)
		found_sandbox(s, tenant->container->init);
	return MIN(tenant->seed, 0);
}

struct packet order_create(struct client *client, struct packet *order)
{
	struct server *s = client->server;
	struct parcel *parcel = order_read_parcel(order, 1 + STDIO_COUNT, &client->parcel);
	if (!parcel)
		return answer_foreign();
	struct tenant *tenant = client->tenant = kalloc(sizeof *tenant);
	if (tenant)
		*tenant = (struct tenant){ .id = kstrdup(order->text),
					   .first = client,
					   .founder = !s->wiring.ns };
	struct furnishing f = { s->agenda.kernel, s->shelf, &parcel->container, .object = "" };
	int err = tenant && tenant->id ? move_in(client, &f) : -ENOMEM;
	err = err ?: start_process(client, tenant->container, parcel, order);
	if (err)
		end_process(client, answer_failed(f.step, err, f.object));
	else
		list_append(&s->tenants, &tenant->link);
	return (struct packet){ 0 };
}

struct packet order_exec(struct client *client, struct packet *order)
{
	struct parcel *parcel = order_read_parcel(order, 1 + STDIO_COUNT, &client->parcel);
	struct tenant *tenant = tenant_find(client->server, order->text);
	if (!parcel)
		return answer_foreign();
	if (!tenant || tenant->container->paused)
		return tenant_refusal(tenant);
	int err = start_process(client, tenant->container, parcel, order);
	return err ? answer_failed(STEP_OTHER, err, "start a process") : (struct packet){ 0 };
}

struct packet order_preserve(struct client *client, struct packet *order)
{
	if (order->fd_count != 1 || client->pid)
		return answer_foreign();
	buffer_append(&client->preserved, &(struct host_stdio){ *order->fds, order->detail },
		      sizeof(struct host_stdio));
	if (client->preserved.failed)
		return answer_failed(STEP_OTHER, -ENOMEM, "");
	*order->fds = -1;
	return answer_done(0);
}

struct packet order_record(struct client *client, struct packet *order)
{
	if (!client->record && order->fd_count == 1) {
		void *memory = mmap(NULL, sizeof *client->record, PROT_READ | PROT_WRITE, MAP_SHARED,
				    *order->fds, 0);
		client->record = memory == MAP_FAILED ? NULL : memory;
		recorder_attach(&client->server->agenda.kernel->config);
	}
	return (struct packet){ 0 };
}

struct packet order_signal(struct client *client, struct packet *order)
{
	if (client->pid)
		kernel_signal(client->pid, (int)order->value, order->detail);
	return (struct packet){ 0 };
}

static void evict(struct server *s, struct tenant *tenant)
{
	s->over |= tenant->founder;
	list_remove(&tenant->link);
	if (tenant->container)
		tenant->container->record = NULL;
	if (tenant->container && !s->over)
		container_end(tenant->container);
	kfree(tenant->id);
	kfree(tenant);
}

void launch_forget(struct client *client)
{
	if (client->tenant)
		evict(client->server, client->tenant);
	for (size_t i = 0; preserved_at(client, i); i++)
		host_close(preserved_at(client, i)->fd);
	buffer_free(&client->preserved);
	buffer_free(&client->parcel);
	pid_put(client->pid);
	if (client->record)
		munmap(client->record, sizeof *client->record);
}
