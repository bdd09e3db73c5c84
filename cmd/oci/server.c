/* Orders are carried out between turns of the event loop, where the kernel lock may be dropped. The clients
 * are more trusted than the sentry itself. */
#include "cmd/oci/server.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/heap.h"
#include "base/launcher.h"
#include "base/loop.h"
#include "cmd/boot.h"
#include "cmd/oci/dns_relay.h"
#include "cmd/oci/furnish.h"
#include "cmd/oci/packet.h"
#include "net/broker/broker.h"
#include "net/link/packet_socket.h"
#include "sentry/mm.h"
#include "sentry/task.h"
#include "syscalls/recorder.h"

enum { WIRES_MAX = 64 };

struct server {
	struct kernel *kernel;
	int shelf;
	struct launcher_listener arrivals, halt;
	struct list clients, tenants;
	bool occupied, over;
	struct wire *wires[WIRES_MAX];
	size_t wire_count;
	struct dns_relay relay;
	bool mirrors;
	struct broker forwarded; /* connections to mirrored ports */
};

/* A container. It is forgotten when its first process ends. */
struct tenant {
	struct list link;
	char *id;
	struct container *container;
	struct client *first;
	pid_t seed;
	bool founder; /* the sandbox ends with it */
	bool started;
	struct wait_queue start;
};

struct client {
	struct list link;
	struct watch watch;
	bool readable, gone;

	/* Of the process that it has started. */
	struct tenant *tenant; /* only if that is a container's first */
	struct buffer parcel;
	struct run_record *record;
	struct pid *pid;
	bool ended;
};

/* A client that does not keep up loses answers, and takes that for a failure. */
static void answer(const struct client *client, struct packet packet)
{
	packet_send(client->watch.fd, &packet, MSG_DONTWAIT);
}

static struct packet done(int64_t value)
{
	return (struct packet){ ANSWER_DONE, .value = value };
}

static struct packet failed(enum failed_step step, int err, const char *object)
{
	struct packet packet = { ANSWER_FAILED, step, -err };
	snprintf(packet.text, sizeof packet.text, "%s", object);
	return packet;
}

static int on_found(void *context, struct task *t)
{
	struct client *client = context;
	struct tenant *tenant = client->tenant;
	answer(client, done(tenant ? tenant->seed : 0));
	while (tenant && !tenant->started)
		if (wait_killable(&t->caller, &tenant->start))
			return -EINTR;
	return 0;
}

static void end_process(struct client *client, struct packet last_word)
{
	answer(client, last_word);
	client->ended = true;
	loop_wake();
}

static void on_failed(void *client, bool in_cwd, int err)
{
	end_process(client, failed(in_cwd ? STEP_CWD : STEP_EXEC, err, ""));
}

static void on_exited(void *client, int wait_status)
{
	end_process(client, (struct packet){ ANSWER_EXITED, .value = wait_status });
}

static struct tenant *find_tenant(const struct server *s, const char *id)
{
	list_for_each(tenant, &s->tenants, struct tenant, link)
		if (!strcmp(tenant->id, id) && !tenant->first->ended)
			return tenant;
	return NULL;
}

static enum status status_of(const struct tenant *tenant)
{
	return !tenant			   ? STATUS_STOPPED
	       : tenant->container->paused ? STATUS_PAUSED
	       : tenant->started	   ? STATUS_RUNNING
					   : STATUS_CREATED;
}

static struct parcel *read_parcel(struct client *client, const struct packet *order, size_t fd_count)
{
	void *bytes = order->fd_count == fd_count && !client->parcel.size
			      ? buffer_extend(&client->parcel, order->value)
			      : NULL;
	if (!bytes || host_pread(order->fds[0], bytes, order->value, 0, 0) != order->value)
		return NULL;
	return parcel_unpack(&client->parcel);
}

static int start_process(struct client *client, struct container *c, struct parcel *parcel,
			 struct packet *order)
{
	struct process_spec *spec = &parcel->process;
	for (int fd = 0; fd < 3; fd++)
		spec->stdio[fd].fd = order->fds[1 + fd];
	spec->terms = &parcel->terms;
	spec->found = on_found;
	spec->failed = on_failed;
	spec->exited = on_exited;
	spec->context = client;
	if (client->tenant)
		c->record = client->record;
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
			plan->sharers[kind] ? find_tenant(s, plan->sharers[kind]) : NULL;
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

static void mirror_ports(struct server *s, struct net_ns *ns)
{
	ns->mirrored = true;
	s->forwarded = (struct broker){ net_ns_get(ns), .interface = ns->loopback,
					.accepted = { MESSAGE_ACCEPTED, broker_hear_accepted } };
	launcher_listen(&s->forwarded.accepted);
}

/* Returns whether it has started the first process, which then answers. */
static bool create(struct server *s, struct client *client, struct parcel *parcel, struct packet *order)
{
	struct tenant *tenant = client->tenant = kalloc(sizeof *tenant);
	if (!tenant || !(tenant->id = kstrdup(order->text))) {
		answer(client, failed(STEP_OTHER, -ENOMEM, ""));
		return false;
	}
	tenant->first = client;
	tenant->founder = !s->occupied;
	s->occupied = true;
	struct namespaces shared;
	struct furnishing f = { s->kernel, s->shelf, &parcel->container, .object = "" };
	int err = find_shared(s, f.plan, &shared) ?: furnish_container(&f, &shared, &tenant->container);
	if (!err)
		err = MIN(tenant->seed = stock_seed(tenant->container->stock, !tenant->founder), 0);
	if (!err && tenant->founder && s->mirrors)
		mirror_ports(s, tenant->container->init->ns.net);
	err = err ?: start_process(client, tenant->container, parcel, order);
	if (err)
		answer(client, failed(f.step, err, f.object));
	else
		list_append(&s->tenants, &tenant->link);
	return !err;
}

static void launch(struct server *s, struct client *client, struct packet *order)
{
	struct parcel *parcel = read_parcel(client, order, PACKET_FDS_MAX);
	struct tenant *tenant = find_tenant(s, order->text);
	int err = 0;
	if (!parcel)
		answer(client,
		       failed(STEP_OTHER, -EPROTO, "take the order of another version of sentry-oci"));
	else if (order->kind == ORDER_CREATE)
		client->ended |= !create(s, client, parcel, order);
	else if (!tenant || tenant->container->paused)
		answer(client, failed(STEP_STATUS, -(int)status_of(tenant), ""));
	else if ((err = start_process(client, tenant->container, parcel, order)))
		answer(client, failed(STEP_OTHER, err, "start a process"));
}

static int attach(struct server *s, struct client *client, const struct container *c, struct packet *order)
{
	const struct parcel *parcel = read_parcel(client, order, 2);
	if (!parcel || s->wire_count == WIRES_MAX)
		return parcel ? -ENOSPC : -EPROTO;
	struct wire *wire = packet_socket_open(order->fds[1], false);
	if (!wire)
		return -ENOMEM;
	order->fd_count--;
	int err = packet_socket_start(wire, c->init->ns.net, &parcel->wire);
	if (!err)
		s->wires[s->wire_count++] = wire;
	return err;
}

static int relay_dns(struct server *s, const struct container *c, struct packet *order)
{
	int err = order->fd_count != 1 || s->relay.guest
			  ? -EPROTO
			  : dns_relay_start(&s->relay, &c->init->caller, c->init->ns.net, *order->fds);
	if (!err)
		order->fd_count--;
	return err;
}

static struct packet outcome(int err, const char *what)
{
	return err ? failed(STEP_OTHER, err, what) : done(0);
}

static void list_processes(const struct client *client, const struct container *c)
{
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link) {
		const struct task *alive = list_first(&t->process->tasks, struct task, process_link);
		if (t->container != c || t == c->init || t != alive)
			continue;
		struct packet row = { ANSWER_LISTED, .value = t->mm ? space_host_pid(t->mm->space) : 0 };
		snprintf(row.text, sizeof row.text, "%-8u %-7d %-7d %c     %s", t->caller.cred->uid.effective,
			 pid_nr(t->process->pid, c->init->ns.pid),
			 pid_nr(t->process->parent->pid, c->init->ns.pid), task_state(t), t->comm);
		answer(client, row);
	}
}

/* An order that needs no more than a living container. */
static struct packet steer(struct server *s, struct client *client, struct packet *order)
{
	struct tenant *tenant = find_tenant(s, order->text);
	enum status status = status_of(tenant);
	struct packet wrong_status = failed(STEP_STATUS, -(int)status, "");
	if (order->kind == ORDER_STATUS)
		return done(status);
	if (!tenant)
		return wrong_status;
	struct container *c = tenant->container;
	switch (order->kind) {
	case ORDER_START:
		if (status != STATUS_CREATED)
			return wrong_status;
		tenant->started = true;
		wait_wake(&tenant->start, 0);
		return done(0);
	case ORDER_KILL:
		if (order->value && order->detail)
			container_signal(c, (int)order->value);
		else if (order->value)
			kernel_signal(tenant->first->pid, (int)order->value, false);
		return done(0);
	case ORDER_PAUSE:
		if (c->paused == (bool)order->value)
			return wrong_status;
		container_pause(c, order->value);
		return done(0);
	case ORDER_LIMIT:
		furnish_limit(c, order->detail, order->value);
		return done(0);
	case ORDER_ATTACH:
		return outcome(attach(s, client, c, order), "take over an interface");
	case ORDER_RELAY_DNS:
		return outcome(relay_dns(s, c, order), "relay DNS");
	case ORDER_LIST:
		list_processes(client, c);
		return done((int64_t)c->tasks.used - 1);
	default:
		return failed(STEP_OTHER, -EPROTO, "take the order of another version of sentry-oci");
	}
}

static void take_record(struct server *s, struct client *client, const struct packet *order)
{
	if (client->record || order->fd_count != 1)
		return;
	void *memory =
		mmap(NULL, sizeof *client->record, PROT_READ | PROT_WRITE, MAP_SHARED, order->fds[0], 0);
	client->record = memory == MAP_FAILED ? NULL : memory;
	recorder_attach(&s->kernel->config);
}

static void hear(struct server *s, struct client *client)
{
	struct packet order;
	int err = packet_receive(client->watch.fd, &order, MSG_DONTWAIT);
	client->readable = false;
	client->gone = err && err != -EAGAIN;
	if (!client->gone)
		watch_arm(&client->watch, POLLIN);
	else if (client->pid)
		kernel_signal(client->pid, SIGKILL, false);
	if (err)
		return;
	if (order.kind == ORDER_CREATE || order.kind == ORDER_EXEC)
		launch(s, client, &order);
	else if (order.kind == ORDER_RECORD)
		take_record(s, client, &order);
	else if (order.kind != ORDER_SIGNAL)
		answer(client, steer(s, client, &order));
	else if (client->pid)
		kernel_signal(client->pid, (int)order.value, order.detail);
	packet_close_fds(&order);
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

static void dismiss(struct server *s, struct client *client)
{
	if (client->tenant)
		evict(s, client->tenant);
	list_remove(&client->link);
	watch_cancel(&client->watch);
	host_close(client->watch.fd);
	pid_put(client->pid);
	buffer_free(&client->parcel);
	if (client->record)
		munmap(client->record, sizeof *client->record);
	kfree(client);
}

static void on_readable(struct watch *watch, uint32_t events)
{
	container_of(watch, struct client, watch)->readable = true;
}

static void on_arrival(struct launcher_listener *listener, struct message *event)
{
	struct client *client = event->has_fd ? kalloc(sizeof *client) : NULL;
	if (!client)
		return;
	event->has_fd = false;
	client->watch = (struct watch){ .fd = event->fd, .ready = on_readable };
	client->readable = true;
	list_append(&container_of(listener, struct server, arrivals)->clients, &client->link);
}

static void on_halt(struct launcher_listener *listener, struct message *event)
{
	container_of(listener, struct server, halt)->over = true;
}

void server_run(const struct engine *engine, struct kernel *k, const struct view *view)
{
	struct server *s = kalloc(sizeof *s); /* the launcher's line points to it for good */
	if (!s)
		return;
	*s = (struct server){
		k, view->entries->host_dir, { MESSAGE_CLIENT, on_arrival }, { MESSAGE_HALT, on_halt }
	};
	s->mirrors = engine->mirrors;
	launcher_listen(&s->arrivals);
	launcher_listen(&s->halt);
	while (!s->over) {
		kernel_turn(k);
		dns_relay_run(&s->relay);
		/* Only this thread changes the list. */
		list_for_each_safe(client, &s->clients, struct client, link) {
			if (client->readable)
				hear(s, client);
			if (client->ended || (client->gone && !client->pid))
				dismiss(s, client);
		}
	}
	list_for_each(c, &k->containers, struct container, link)
		container_signal(c, SIGKILL);
	for (size_t i = 0; i < s->wire_count; i++)
		boot_flush_network(k, NULL, s->wires[i]);
}
