/* The life of a box: becoming ready, taking connections, passing on notes, and ending. */
#include "cmd/box/server/server.h"

#include <malloc.h>

#include "host/client/client.h"
#include "host/launcher/backlog.h"
#include "host/network/publish.h"
#include "host/snapshot/file.h"

#define ACCEPT_RETRY_NS (50 * NS_PER_MS)
#define FAREWELL_NS NS_PER_SEC

enum { WAITING_EVENTS_MAX = 1024, NOTE_BYTES_MAX = 8192, NOTE_READS_MAX = 16 };

static uid_t own_uid; /* the allowlist has no call for it */

static void on_idle(struct timer *timer)
{
	launcher_halt(container_of(timer, struct box, idle)->launcher);
}

void box_note_use(struct box *box, bool until_now)
{
	if (until_now)
		box->last_use_ns = monotonic_now();
	timer_stop(&box->idle);
	if (!list_empty(&box->connections))
		return;
	malloc_trim(0); /* what large requests have left */
	if (box->idle_timeout_ns && !box->detached_count)
		timer_start(&box->idle,
			    box->last_use_ns + MIN(box->idle_timeout_ns, FOREVER - box->last_use_ns));
}

int box_dial(struct box *box, int (*queue)(int connection, const struct message *m), const struct message *m)
{
	int pair[2];
	if (box->launcher->network.backlog_count > WAITING_EVENTS_MAX)
		return -EAGAIN;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	int err = (int)host_result(fcntl(pair[0], F_SETFL, O_NONBLOCK)) ?: queue(pair[0], m);
	if (err) {
		close(pair[0]);
		close(pair[1]);
		return err;
	}
	backlog_announce(box->launcher, &(struct message){ MESSAGE_CLIENT, .has_fd = true, .fd = pair[1] });
	return pair[0];
}

static void on_client(struct watch *watch, uint32_t events)
{
	struct box *box = container_of(watch, struct box, listener);
	int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
		timer_start(&box->accept_again, deadline_after(ACCEPT_RETRY_NS));
		return;
	}
	watch_arm(watch, POLLIN);
	if (fd < 0)
		return;
	struct ucred peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) ||
	    peer.uid != own_uid)
		close(fd);
	else
		connection_new(box, fd);
}

static void on_accept_again(struct timer *timer)
{
	watch_arm(&container_of(timer, struct box, accept_again)->listener, POLLIN);
}

/* say() has put the program's name before it. */
static json_t *note_of(struct reader line)
{
	const char *name = program_invocation_short_name;
	size_t length = strlen(name);
	if (line.left > length + 1 && !memcmp(line.next, name, length) && line.next[length] == ':')
		reader_skip(&line, length + 2);
	line.left -= line.left && line.next[line.left - 1] == '\n';
	return json_pack("{so}", "message", json_of_bytes(line));
}

static bool wants_notes(const struct connection *c)
{
	list_for_each(r, &c->box->removers, struct request, queue_link)
		if (r->connection == c)
			return true;
	return !list_empty(&c->attached);
}

static void broadcast_notes(struct box *box)
{
	for (struct reader line; queue_peek_line(&box->note_text, &line);
	     queue_drop(&box->note_text, line.left)) {
		AUTO_JSON note = note_of(line);
		list_for_each(c, &box->connections, struct connection, link)
			if (wants_notes(c) && connection_has_room(c))
				connection_notify(c, "note", json_incref(note));
	}
	if (queue_size(&box->note_text) > NOTE_BYTES_MAX)
		queue_drop(&box->note_text, queue_size(&box->note_text));
}

static void read_notes(struct box *box)
{
	char bytes[NOTE_BYTES_MAX] __attribute__((uninitialized));
	ssize_t got;
	for (int left = NOTE_READS_MAX; left && (got = read(box->notes.fd, bytes, sizeof bytes)) > 0;
	     left--) {
		buffer_append(&box->note_text.bytes, bytes, got);
		broadcast_notes(box);
	}
}

/* While no command is attached, notes wait in the pipe for the next. */
void box_relay_notes(struct box *box)
{
	if (!box->attached_count)
		return;
	read_notes(box);
	watch_arm(&box->notes, POLLIN);
}

static void on_notes(struct watch *watch, uint32_t events)
{
	box_relay_notes(container_of(watch, struct box, notes));
}

static void on_owner_gone(struct watch *watch, uint32_t events)
{
	launcher_halt(container_of(watch, struct box, owner)->launcher);
}

static void on_signal(struct job *job, int signo, enum signal_target target)
{
	if (signo == SIGTERM || signo == SIGINT || signo == SIGHUP || signo == SIGQUIT)
		launcher_halt(container_of(job, struct launcher, job));
}

/* A failure also reaches the launcher as the sentry's last word, and is explained from there. */
static void on_created(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct launcher, connection);
	struct box *box = container_of(l->sandbox->box, struct box, hooks);
	struct message answer;
	launcher_catch_up(l); /* the sentry has said before that it is locked down */
	if (message_receive(watch->fd, &answer, MSG_DONTWAIT))
		return;
	message_close(&answer);
	if (answer.type != MESSAGE_REPLY || !l->locked_down || error_status())
		return;
	if (l->sandbox->restore && l->sandbox->restore->request.check_data)
		snapshot_file_mark_whole(l->sandbox->restore);
	watch_arm(&box->listener, POLLIN);
	if (box->owner.fd >= 0)
		watch_arm(&box->owner, POLLIN);
	box_note_use(box, true);
	if (!helper_send(box->creator, (char *)box->home.name, strlen(box->home.name)))
		launcher_halt(l);
	close(box->creator);
	box->creator = -1;
}

static void start(struct box_hooks *hooks, struct launcher *l)
{
	struct box *box = container_of(hooks, struct box, hooks);
	const struct sandbox *sandbox = l->sandbox;
	box->launcher = l;
	box->jail = jail_tier_name(l->outcome.tier);
	l->job.forward = on_signal;
	l->connection.ready = on_created;
	watch_arm(&l->connection, POLLIN);
	struct message create = { MESSAGE_CREATE, .control = { "", sandbox->container, sandbox->process } };
	if (!snapshot_file_send(l->connection.fd, MESSAGE_RESTORE, sandbox->restore))
		client_send_request(l->connection.fd, &create);
}

static void fail_unanswered(struct connection *c)
{
	list_for_each_safe(r, &c->requests, struct request, link)
		if (r->method != serve_remove)
			request_fail(r, RPC_ENDED, NULL, "the box has ended");
}

static void finish(struct box_hooks *hooks)
{
	struct box *box = container_of(hooks, struct box, hooks);
	if (box->creator <
	    0) { /* saving may take long, and a client that is refused knows that the box is ending */
		watch_cancel(&box->listener);
		close(box->listener.fd);
	}
	while (box->attached_count || box->detached_count) { /* an end may make the box forget others */
		struct box_command *command = list_first(&box->commands, struct box_command, link);
		while (command->ended)
			command = list_next(&box->commands, command, link);
		command_end(command, SIGKILL);
	}
	list_for_each(c, &box->connections, struct connection, link)
		fail_unanswered(c);
	list_for_each_safe(command, &box->commands, struct box_command, link)
		command_forget(command);
	box->was_halted = box->launcher->halt_asked;
	box->launcher = NULL;
}

void serve_remove(struct request *r)
{
	list_append(&r->box->removers, &r->queue_link);
	launcher_halt(r->box->launcher);
}

void server_prepare(struct box *box, struct sandbox *sandbox)
{
	own_uid = geteuid();
	box->hooks = (struct box_hooks){ start, finish, serve_saved_commands };
	box->created_ms = (int64_t)(clock_now(CLOCK_REALTIME) / NS_PER_MS);
	box->listener.ready = on_client;
	box->owner.ready = on_owner_gone;
	box->notes.ready = on_notes;
	box->idle.fire = on_idle;
	box->accept_again.fire = on_accept_again;

	/* The loop will point into this array, so it cannot grow later. Its pages cost nothing until then. */
	struct network_grants *network = &sandbox->network;
	network->published =
		must_have(reallocarray(network->published, PUBLISHED_PORTS_MAX, sizeof *network->published));
}

static void say_farewell(struct connection *c, uint64_t deadline_ns)
{
	while (queue_size(&c->out) && monotonic_now() < deadline_ns) {
		struct timespec timeout = timespec_from_ns(ns_until(deadline_ns, monotonic_now()));
		host_ppoll(&(struct pollfd){ c->writing.fd, POLLOUT }, 1, &timeout, NULL);
		connection_flush(c);
	}
}

void server_conclude(struct box *box, const char *fault)
{
	bool is_wanted = !list_empty(&box->removers) || box->owner.fd >= 0 || box->creator >= 0;
	if (fault && !is_wanted)
		state_abandon(&box->home, fault);
	else
		state_release(&box->home);
	if (box->creator < 0) /* or `create` shows them */
		read_notes(box);
	list_for_each_safe(r, &box->removers, struct request, queue_link) {
		if (fault)
			request_fail(r, RPC_REFUSED, NULL, "the box is gone, but did not end well: %s",
				     fault);
		else
			request_answer(r, json_object());
	}
	uint64_t deadline_ns = deadline_after(FAREWELL_NS);
	list_for_each(c, &box->connections, struct connection, link)
		say_farewell(c, deadline_ns);
}
