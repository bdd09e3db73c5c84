/* Reads the clients' requests, follows the launcher, and ends the sandbox. */
#include "boot/server.h"

#include "common/protocol/codec.h"
#include "sentry/lifecycle.h"

#define FLUSH_AFTER_HALT_NS (500 * NS_PER_MS)

enum { REQUESTS_PER_TURN = 16 };

/* A client that does not keep up loses answers, and takes that for a failure. */
void client_send(const struct client *client, const struct message *m)
{
	message_send(client->watch.fd, m, MSG_DONTWAIT);
}

struct message reply_unless(int err, const char *what)
{
	return err ? message_of_failure(FAILED_KERNEL, err, what) : reply_of(0);
}

static request_handler *const handlers[MESSAGE_TYPE_COUNT] = {
	[MESSAGE_PASS] = handle_pass,
	[MESSAGE_RECORD] = handle_record,
	[MESSAGE_SIGNAL] = handle_signal,
	[MESSAGE_CREATE] = handle_create,
	[MESSAGE_EXEC] = handle_exec,
	[MESSAGE_START] = handle_start,
	[MESSAGE_STATUS] = handle_status,
	[MESSAGE_KILL] = handle_kill,
	[MESSAGE_PAUSE] = handle_pause,
	[MESSAGE_RESUME] = handle_pause,
	[MESSAGE_UPDATE] = handle_update,
	[MESSAGE_LIST] = handle_list,
	[MESSAGE_INTERFACE] = handle_interface,
	[MESSAGE_DETACH] = handle_detach,
	[MESSAGE_SAVE] = handle_save,
	[MESSAGE_RESTORE] = handle_restore,
	[MESSAGE_RELAY_DNS] = handle_relay_dns,
	[MESSAGE_GUEST_FILES] = handle_files,
	[MESSAGE_PROCESSES] = handle_processes,
	[MESSAGE_USAGE] = handle_usage,
	[MESSAGE_SAVE_CHANGES] = handle_save_changes,
};

static void handle(struct client *client, struct message *request)
{
	struct message answer = handlers[request->type](client, request);
	if (answer.type == MESSAGE_FAILED || (answer.type && request->wants_reply))
		client_send(client, &answer);
}

/* What comes after a request that was not understood must not be carried out without it. */
static void refuse(struct client *client, int err)
{
	bool unknown = err == -EBADMSG || err == -EPROTO;
	const char *what =
		unknown ? "take a request from a later version; restart the sandbox" : "read a request";
	process_end(client, message_of_failure(FAILED_KERNEL, unknown ? -EPROTO : err, what));
}

/* Returns whether there may be more. */
static bool take_request(struct client *client)
{
	struct message request;
	struct list storage = { 0 };
	/* The request that starts the process is pointed into for as long as that lives. */
	int err = message_receive_request(client->watch.fd, &request,
					  client_is_busy(client) ? &storage : &client->storage);
	if (!err && !handlers[request.type])
		err = -EBADMSG;
	if (!err)
		handle(client, &request);
	else if (err == -EPIPE)
		client->gone = true;
	else if (err != -EAGAIN)
		refuse(client, err);
	message_close(&request);
	codec_storage_free(&storage);
	if (!client_is_busy(client) && !client->ended && !client->container)
		codec_storage_free(&client->storage);
	return !err;
}

/* The proxy process of an engine's last container is to hear only of the sentry's exit. */
static void hang_up(const struct client *client)
{
	const struct server *s = client->server;
	bool is_member = s->sandbox->engine && client->id;
	if (is_member && s->over)
		return;
	if (is_member)
		client_send(client, &(struct message){ MESSAGE_GOES_ON });
	host_close(client->watch.fd);
}

static void dismiss(struct client *client)
{
	struct server *s = client->server;
	list_remove(&client->creator_link);
	if ((client->is_first || client->id) && list_empty(&s->creators))
		s->over = true;
	watch_cancel(&client->watch);
	saving_cancel(client);
	process_forget(client);
	deferred_cancel(&client->work);
	hang_up(client);
	containers_collect(s->deferred.kernel);
	kfree(client);
}

static void serve(struct deferred_work *work)
{
	struct client *client = container_of(work, struct client, work);
	for (int left = REQUESTS_PER_TURN; left && !client->ended && !client->gone && take_request(client);
	     left--)
		continue;
	if (client->ended || (client->gone && !client_is_busy(client)))
		dismiss(client);
	else if (client->gone && client->job.task)
		task_kill(client->job.task);
	else if (client->gone)
		process_abandon(client);
	else
		watch_arm(&client->watch, POLLIN);
}

static void on_readable(struct watch *watch, uint32_t events)
{
	deferred_schedule(&container_of(watch, struct client, watch)->work);
}

struct client *client_new(struct server *s, int connection)
{
	struct client *client = kalloc(sizeof *client);
	if (!client)
		return NULL;
	*client = (struct client){ s,
				   { &s->deferred, serve },
				   { connection, on_readable },
				   .spec.stdio = { { -1 }, { -1 }, { -1 } } };
	deferred_schedule(&client->work);
	return client;
}

static void on_arrival(struct launcher_listener *listener, struct message *event)
{
	if (event->has_fd && client_new(container_of(listener, struct server, arrivals), event->fd))
		event->has_fd = false;
}

static void on_halt(struct launcher_listener *listener, struct message *event)
{
	struct server *s = container_of(listener, struct server, halt);
	s->flush_end_ns = deadline_after(FLUSH_AFTER_HALT_NS);
	s->over = true;
}

/* The guests stand still while the launcher is stopped: see host/launcher/stop_notice.c. */
static void follow_launcher(struct server *s, bool stopped)
{
	watch_cancel(&s->launcher_stop);
	if (s->launcher_stop.fd >= 0)
		host_close(s->launcher_stop.fd);
	s->launcher_stop.fd = -1;
	s->launcher_stopped = stopped;
	if (s->first)
		container_pause(s->first, stopped);
}

static void on_launcher_stopped(struct watch *watch, uint32_t events)
{
	follow_launcher(container_of(watch, struct server, launcher_stop), true);
}

static void on_launcher_running(struct launcher_listener *listener, struct message *event)
{
	struct server *s = container_of(listener, struct server, running);
	follow_launcher(s, false);
	if (event->has_fd) {
		event->has_fd = false;
		s->launcher_stop.fd = event->fd;
		watch_arm(&s->launcher_stop, POLLHUP);
	}
}

static void listen_to_launcher(struct server *s)
{
	s->arrivals = (struct launcher_listener){ MESSAGE_CLIENT, on_arrival };
	s->halt = (struct launcher_listener){ MESSAGE_HALT, on_halt };
	s->running = (struct launcher_listener){ MESSAGE_RUNNING, on_launcher_running };
	s->launcher_stop = (struct watch){ -1, on_launcher_stopped };
	launcher_listen(&s->arrivals);
	launcher_listen(&s->halt);
	launcher_listen(&s->running);
}

void server_run(struct server *s, int connection)
{
	struct kernel *k = s->deferred.kernel;
	s->flush_end_ns = FOREVER;
	s->last_word = (struct message){ MESSAGE_ENDED, .ended.wait_status = SIGKILL };
	listen_to_launcher(s);
	if (connection >= 0) {
		struct client *first = client_new(s, connection);
		if (!first) {
			s->last_word = reply_unless(-ENOMEM, "start a process");
			return;
		}
		first->is_first = true;
	}
	while (!s->over)
		deferred_run_once(&s->deferred);

	list_for_each(c, &k->containers, struct container, link)
		if (s->sandbox->engine) /* as when process 1 ends */
			container_signal(c, SIGKILL);
	network_flush(s);
	if (s->first && !s->sandbox->engine)
		grants_finish(s);
	else
		kernel_halt(k);
}
