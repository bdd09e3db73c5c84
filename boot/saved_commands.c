/* The detached commands of a box in a snapshot. The launcher has their arguments, statuses and output, and
 * the sentry the client of each that still runs. fs/stdio.c saves their pipes. */
#include "base/launcher.h"
#include "boot/server.h"
#include "sentry/snapshot/snapshot.h"

/* One entry of a list. */
struct entry {
	struct saved_command command;
	struct reader argv, output;
};

static bool take_piece(struct reader *output, struct saved_output *piece, struct reader *bytes)
{
	return reader_copy(output, piece, sizeof *piece) && reader_slice(output, piece->size, bytes);
}

static bool take_entry(struct reader *list, struct entry *e)
{
	if (!reader_copy(list, &e->command, sizeof e->command) ||
	    !reader_slice(list, e->command.argv_size, &e->argv))
		return false;
	e->output = *list;
	for (uint32_t i = 0; i < e->command.piece_count; i++)
		take_piece(list, &(struct saved_output){ 0 }, &(struct reader){ 0 });
	e->output.left -= list->left;
	return true;
}

/* NULL unless the command runs. */
static struct client *client_of_command(const struct server *server, uint64_t id)
{
	list_for_each(p, &server->first->init->process->children, struct process, sibling)
		if (p->command == id && p->watcher && !p->zombie)
			return container_of(p->watcher, struct client, watcher);
	return NULL;
}

static int read_list(int fd, struct buffer *list)
{
	struct statx status;
	int err = host_statx(fd, "", &status);
	if (err || !status.stx_size)
		return err;
	if (!buffer_extend(list, status.stx_size))
		return -ENOMEM;
	return host_pread(fd, list->data, list->size, 0, 0) == (ssize_t)list->size ? 0 : -EIO;
}

int saved_commands_fetch(struct saved_commands *commands)
{
	struct message m = { MESSAGE_COMMANDS, .commands.action = COMMANDS_LIST };
	long result = launcher_ask(&m);
	commands->last_id = result;
	if (result >= 0)
		result = m.has_fd ? read_list(m.fd, &commands->list) : -EMFILE;
	message_close(&m);
	struct reader list = reader_over(commands->list.data, commands->list.size);
	for (struct entry e; !result && take_entry(&list, &e);)
		if (e.command.pid && !e.command.ended && !client_of_command(commands->server, e.command.id))
			return -EAGAIN;
	return (int)result;
}

/* A load appends the entry to `list`. */
static void entry_fields(struct snapshot *s, struct entry *e, struct buffer *list)
{
	struct saved_command *command = &e->command;
	SNAP(s, "id", command->id);
	SNAP(s, "pid", command->pid);
	SNAP(s, "ended", command->ended);
	SNAP(s, "wait_status", command->wait_status);
	SNAP(s, "timed_out", command->timed_out);
	struct reader argv = snap_bytes(s, "argv", e->argv.next, e->argv.left), bytes = { 0 };
	SNAP(s, "output_dropped", command->log_start);
	AUTO_BUFFER output = { 0 };
	struct saved_output piece = { 0 };
	for (; snapshot_enter(s, "output", take_piece(&e->output, &piece, &bytes)); snapshot_leave(s)) {
		SNAP_WITHIN(s, "stream", piece.stream, STDOUT_FILENO, STDERR_FILENO);
		struct reader data = snap_bytes(s, "data", bytes.next, bytes.left);
		if (!s->loading)
			continue;
		piece.size = data.left;
		buffer_append(&output, &piece, sizeof piece);
		buffer_append(&output, data.next, data.left);
		command->piece_count++;
	}
	if (!s->loading)
		return;
	command->argv_size = argv.left;
	buffer_append(list, command, sizeof *command);
	buffer_append(list, argv.next, argv.left);
	buffer_append(list, output.data, output.size);
	snapshot_made(s, list->failed || output.failed ? NULL : list);
}

static void hand_over(struct snapshot *s, const struct saved_commands *commands)
{
	int fd = host_memfd_create("commands");
	snapshot_try(s, fd < 0 ? fd : host_pwrite(fd, commands->list.data, commands->list.size, 0, 0),
		     "list the commands");
	struct message m = { MESSAGE_COMMANDS, .has_fd = true, .fd = fd,
			     .commands = { commands->last_id, COMMANDS_ADOPT } };
	snapshot_try(s, launcher_ask(&m), "give the box its commands");
	host_close(fd);
}

/* A copy gets the time that was left, however late it is restored. */
static uint64_t time_left_ns(const struct client *client)
{
	if (!timer_running(&client->timeout))
		return 0;
	return MAX(ns_until(client->timeout.node.key, monotonic_now()), 1);
}

static void client_fields(struct snapshot *s, struct server *server, struct client *client)
{
	struct task *t = snap_need(s, "task", task, client->pid->task);
	struct pid *group = snap_need(s, "group", pid, client->group);
	uint64_t timeout_ns = snap_up_to(s, "timeout_ns", time_left_ns(client), FOREVER);
	if (s->loading) {
		struct process *p = t->process;
		snap_check(s,
			   p->command && !p->watcher && !p->zombie &&
				   p->parent == server->first->init->process,
			   "task");
		struct message m = { MESSAGE_COMMANDS, .commands = { p->command, COMMANDS_CONNECT } };
		snapshot_try(s, launcher_ask(&m), "connect to a command");
		snapshot_try(s, m.has_fd ? 0 : -EMFILE, "connect to a command");
		client = snapshot_made(s, client_new(server, m.fd));
		process_adopt_command(client, p, group, timeout_ns);
	}
	SNAP(s, "timed_out", client->timed_out);
}

void saved_commands_fields(struct snapshot *s, void *object)
{
	struct saved_commands *commands = object;
	struct server *server = commands->server;
	const struct reader whole = reader_over(commands->list.data, commands->list.size);
	struct entry e = { 0 };
	SNAP(s, "last_id", commands->last_id);
	for (struct reader list = whole; snapshot_enter(s, "command", take_entry(&list, &e));
	     snapshot_leave(s)) {
		entry_fields(s, &e, &commands->list);
		e = (struct entry){ 0 };
	}
	if (s->loading) {
		hand_over(s, commands);
		for (; snapshot_enter(s, "running", false); snapshot_leave(s))
			client_fields(s, server, NULL);
	}
	for (struct reader list = whole; take_entry(&list, &e);) {
		struct client *client = client_of_command(server, e.command.id);
		SNAP_IF(s, "running", client)
			client_fields(s, server, client);
	}
}
