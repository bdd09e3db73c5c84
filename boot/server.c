/* Clients' connections, and the table of their orders. The clients are more trusted than the sentry. */
#include "boot/server.h"

#include <stdio.h>

#include "boot/state.h"
#include "common/heap.h"

/* A client that does not keep up loses answers, and takes that for a failure. */
void client_answer(const struct client *client, struct packet answer)
{
	packet_send(client->watch.fd, &answer, MSG_DONTWAIT);
}

struct packet answer_failed(enum failed_step step, int err, const char *object)
{
	struct packet packet = { ANSWER_FAILED, step, -err };
	snprintf(packet.text, sizeof packet.text, "%s", object);
	return packet;
}

struct packet answer_foreign(void)
{
	return answer_failed(STEP_OTHER, -EPROTO, "take the order of another version of sentry-oci");
}

static struct packet answer_with(int err, const char *what)
{
	return err ? answer_failed(STEP_OTHER, err, what) : answer_done(0);
}

struct parcel *order_read_parcel(const struct packet *order, size_t fd_count, struct buffer *bytes)
{
	void *room = order->fd_count == fd_count && !bytes->size ? buffer_extend(bytes, order->value) : NULL;
	if (!room || host_pread(*order->fds, room, order->value, 0, 0) != order->value)
		return NULL;
	return parcel_unpack(bytes);
}

static struct packet order_attach(struct client *client, struct packet *order)
{
	struct wiring *wiring = &client->server->wiring;
	AUTO_BUFFER bytes = { 0 };
	const struct parcel *parcel = order_read_parcel(order, 2, &bytes);
	if (!parcel || !wiring->ns)
		return answer_foreign();
	return answer_with(wiring_attach(wiring, order->detail, &parcel->wire, &order->fds[1]),
			   "take over an interface");
}

static struct packet order_configure(struct client *client, struct packet *order)
{
	AUTO_BUFFER bytes = { 0 };
	const struct parcel *parcel = order_read_parcel(order, 1, &bytes);
	if (!parcel)
		return answer_foreign();
	return answer_with(wiring_configure(&client->server->wiring, order->detail, &parcel->wire),
			   "change an interface");
}

static struct packet order_detach(struct client *client, struct packet *order)
{
	return answer_with(wiring_detach(&client->server->wiring, order->detail), "remove an interface");
}

static struct packet order_relay_dns(struct client *client, struct packet *order)
{
	struct server *s = client->server;
	if (order->fd_count != 1 || !s->wiring.ns || s->wiring.relay.conduits)
		return answer_foreign();
	int err = dns_relay_start(&s->wiring.relay, &s->conduits, s->wiring.ns, *order->fds);
	if (!err)
		*order->fds = -1;
	return answer_with(err, "relay DNS");
}

static order_handler *const handlers[] = {
	[ORDER_CREATE] = order_create,	     [ORDER_EXEC] = order_exec,
	[ORDER_START] = order_start,	     [ORDER_STATUS] = order_status,
	[ORDER_KILL] = order_kill,	     [ORDER_PAUSE] = order_pause,
	[ORDER_LIMIT] = order_limit,	     [ORDER_LIST] = order_list,
	[ORDER_SIGNAL] = order_signal,	     [ORDER_ATTACH] = order_attach,
	[ORDER_RELAY_DNS] = order_relay_dns, [ORDER_RECORD] = order_record,
	[ORDER_CONFIGURE] = order_configure, [ORDER_DETACH] = order_detach,
	[ORDER_PRESERVE] = order_preserve,   [ORDER_CPUS] = order_cpus,
};

static void hear(struct client *client)
{
	struct packet order;
	int err = packet_receive(client->watch.fd, &order, MSG_DONTWAIT);
	client->gone = err && err != -EAGAIN;
	if (!client->gone)
		watch_arm(&client->watch, POLLIN);
	else if (client->pid)
		kernel_signal(client->pid, SIGKILL, false);
	if (err)
		return;
	struct packet answer =
		order.kind < ARRAY_SIZE(handlers) ? handlers[order.kind](client, &order) : answer_foreign();
	if (answer.kind)
		client_answer(client, answer);
	packet_close_fds(&order);
}

static void dismiss(struct client *client)
{
	watch_cancel(&client->watch);
	launch_forget(client);
	chore_cancel(&client->chore);
	host_close(client->watch.fd);
	kfree(client);
}

static void serve(struct chore *chore)
{
	struct client *client = container_of(chore, struct client, chore);
	if (!client->ended && !client->gone)
		hear(client);
	if (client->ended || (client->gone && !client->pid))
		dismiss(client);
}

static void on_readable(struct watch *watch, uint32_t events)
{
	chore_schedule(&container_of(watch, struct client, watch)->chore);
}

static void on_arrival(struct launcher_listener *listener, struct message *event)
{
	struct server *s = container_of(listener, struct server, arrivals);
	struct client *client = event->has_fd ? kalloc(sizeof *client) : NULL;
	if (!client)
		return;
	event->has_fd = false;
	*client = (struct client){ s, { &s->agenda, serve }, { event->fd, on_readable } };
	chore_schedule(&client->chore);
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
	*s = (struct server){ .agenda.kernel = k,
			      .shelf = view->entries->host_dir,
			      .mirrors = engine->mirrors,
			      .arrivals = { MESSAGE_CLIENT, on_arrival },
			      .halt = { MESSAGE_HALT, on_halt } };
	launcher_listen(&s->arrivals);
	launcher_listen(&s->halt);
	while (!s->over)
		agenda_turn(&s->agenda);
	list_for_each(c, &k->containers, struct container, link)
		container_signal(c, SIGKILL);
	conduits_flush(&s->conduits);
	wiring_flush(&s->wiring, k);
}
