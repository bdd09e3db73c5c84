/* Hands the detached commands to a sentry that saves the box, and takes them from one that restores it. */
#include "cmd/box/server/server.h"
#include "host/file.h"

enum { ADOPTED_MAX = 65536, ADOPTED_BYTES_MAX = 1 << 30 };

static void export_command(struct box_command *command, struct buffer *out)
{
	stream_drain(&command->streams[STDOUT_FILENO]);
	stream_drain(&command->streams[STDERR_FILENO]);
	command_tell_waiters(command);
	AUTO_BUFFER argv = { 0 };
	for (size_t i = 0; i < json_array_size(command->argv); i++) {
		AUTO_BUFFER word = { 0 };
		if (text_decode(json_array_get(command->argv, i), &word))
			buffer_append(&argv, word.data, word.size + 1);
	}
	struct saved_command saved = { command->id,    command->log.start,
				       command->pid,   command->wait_status,
				       command->ended, command->timed_out,
				       argv.size,      command->log.piece_count };
	buffer_append(out, &saved, sizeof saved);
	buffer_append(out, argv.data, argv.size);
	log_export(&command->log, out);
}

static int64_t give(struct message *reply, int fd)
{
	reply->has_fd = fd >= 0;
	reply->fd = fd;
	return MIN(fd, 0);
}

static int64_t list_commands(struct box *box, struct message *reply)
{
	AUTO_BUFFER list = { 0 };
	for (struct list *at = box->commands.prev; at && at != &box->commands;
	     at = at->prev) { /* oldest first */
		struct box_command *command = container_of(at, struct box_command, link);
		if (!command->connection)
			export_command(command, &list);
	}
	if (list.failed)
		return -ENOMEM;
	int64_t err = give(reply, host_memfd_create("commands"));
	if (!err)
		err = write_fully(reply->fd, list.data, list.size, 0);
	return err ?: (int64_t)box->last_command_id;
}

/* It counts as ended until the sentry asks for its connection. */
static bool adopt_command(struct box *box, struct reader *list)
{
	struct saved_command saved;
	struct reader argv;
	if (!reader_copy(list, &saved, sizeof saved) || !reader_slice(list, saved.argv_size, &argv))
		return false;
	if (saved.id <= box->last_command_id || saved.id > INT64_MAX / 2 || saved.log_start > INT64_MAX / 2 ||
	    box->remembered_count == ADOPTED_MAX)
		return false;
	struct box_command *command = command_add(box, saved.id, words_decode(argv));
	box->last_command_id = saved.id;
	command->pid = saved.pid;
	command->ended = true;
	command->wait_status = saved.ended ? saved.wait_status : SIGKILL;
	command->timed_out = saved.timed_out;
	command->log.start = command->log.end = saved.log_start;
	list_append(&box->remembered, &command->owner_link);
	box->remembered_count++;
	for (uint32_t i = 0; i < saved.piece_count; i++) {
		struct saved_output output;
		struct reader bytes;
		if (!reader_copy(list, &output, sizeof output) || !reader_slice(list, output.size, &bytes))
			return false;
		log_append(&command->log, output.stream == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO,
			   bytes);
	}
	return true;
}

static int64_t adopt_commands(struct box *box, const struct message *request)
{
	AUTO_BUFFER bytes = { 0 };
	int err = request->has_fd ? read_whole_file(request->fd, ADOPTED_BYTES_MAX, &bytes) : -EMFILE;
	for (struct reader list = reader_over(bytes.data, bytes.size); !err && list.left;)
		err = adopt_command(box, &list) ? 0 : -EBADMSG;
	box->last_command_id = MAX(box->last_command_id, MIN(request->commands.id, INT64_MAX / 2));
	return err;
}

static int connect_command(struct box_command *command)
{
	int pair[2];
	if (!command->ended)
		return -EEXIST;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	fcntl(pair[0], F_SETFL, O_NONBLOCK);
	command->sentry.fd = pair[0];
	watch_arm(&command->sentry, POLLIN);
	command->ended = false;
	list_remove(&command->owner_link);
	command->box->remembered_count--;
	command->box->detached_count++;
	return pair[1];
}

static int open_pipe(struct box_command *command, const struct message_commands *wanted)
{
	if (wanted->stream > STDERR_FILENO || command->streams[wanted->stream].pipe.fd >= 0)
		return -EINVAL;
	struct command_stream *stream = &command->streams[wanted->stream];
	int fd = stream_open(stream);
	if (wanted->at_end)
		stream_close(stream);
	command_read_output(command);
	return fd;
}

int64_t serve_saved_commands(struct box_hooks *hooks, const struct message *request, struct message *reply)
{
	struct box *box = container_of(hooks, struct box, hooks);
	const struct message_commands *wanted = &request->commands;
	if (wanted->action == COMMANDS_LIST)
		return list_commands(box, reply);
	if (box->creator < 0)
		return -EPERM;
	if (wanted->action == COMMANDS_ADOPT)
		return adopt_commands(box, request);
	struct box_command *command = command_find(box, wanted->id);
	if (!command)
		return -ESRCH;
	return give(reply, wanted->action == COMMANDS_CONNECT ? connect_command(command)
							      : open_pipe(command, wanted));
}
