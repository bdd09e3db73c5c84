/* The server of a box, between a client that sends anything and a sentry that answers anything. A line of the
 * input that begins with "!" is a move of the sentry's, and any other goes to the server. */
#include "cmd/box/server/server.h"
#include "common/protocol/codec.h"
#include "host/changes/store.h"
#include "host/file.h"
#include "tests/fuzz/harness/fuzz.h"

enum { LINES_MAX = 40 };

int refuse_port(struct published_port *port) __asm__("__wrap_publish_open");
void note_halt(struct launcher *l) __asm__("__wrap_launcher_halt");

int refuse_port(struct published_port *port)
{
	return -EADDRINUSE;
}

void note_halt(struct launcher *l)
{
	l->timed_out = true;
}

/* The sentry's ends of its connections, and the last descriptor that came on each. */
static struct {
	int connection, file;
} calls[LINES_MAX];
static size_t call_count;

static void take_calls(int events)
{
	for (struct message event;
	     call_count < LINES_MAX && !message_receive(events, &event, MSG_DONTWAIT);) {
		int file = -1;
		struct list storage = { 0 };
		for (struct message m; !message_receive_request(event.fd, &m, &storage);) {
			if (m.has_fd) {
				close_if_open(&file);
				file = m.fd;
			}
		}
		codec_storage_free(&storage);
		calls[call_count].connection = event.fd;
		calls[call_count++].file = file;
	}
}

/* The rest of the line is the message's body, and goes into the file too. */
static void move_sentry(struct reader line)
{
	static const uint32_t types[] = { MESSAGE_REPLY, MESSAGE_ENDED, MESSAGE_FAILED, MESSAGE_STOPPED };
	if (!call_count)
		return;
	size_t i = TAKE(&line, uint8_t) % call_count;
	struct message m = { TAKE_ONE_OF(&line, types) };
	m.result = TAKE(&line, int8_t) - '0';
	if (line.left)
		host_pwrite(calls[i].file, line.next, MIN(line.left, PIPE_BUF / LINES_MAX * 8), -1, 0);
	take_bytes(&line, m.body, sizeof m.failure.stage + sizeof m.failure.entry + sizeof m.failure.error);
	message_send(calls[i].connection, &m, MSG_DONTWAIT);
}

static void check_messages(int client, struct byte_queue *heard)
{
	char bytes[4096];
	for (ssize_t got; (got = read(client, bytes, sizeof bytes)) > 0;)
		buffer_append(&heard->bytes, bytes, got);
	for (struct reader line; queue_peek_line(heard, &line); queue_drop(heard, line.left)) {
		AUTO_JSON m = json_loadb((const char *)line.next, line.left, JSON_ALLOW_NUL, NULL);
		bool is_response = json_object_get(m, "id") &&
				   !json_object_get(m, "result") != !json_object_get(m, "error");
		EXPECT(is_response || json_is_object(json_object_get(m, "params")));
	}
}

static void turn_loop(void)
{
	struct timer now = { 0 };
	for (int i = 0; i < 3; i++) {
		timer_start(&now, 0);
		loop_run_once();
	}
}

static size_t count_descriptors(void)
{
	size_t count = 0;
	for (int fd = 0; fd < 8 * LINES_MAX; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

void fuzz_prepare(void)
{
	json_prepare();
	signal(SIGPIPE, SIG_IGN);
}

static void converse(struct reader input, int client, int events)
{
	struct byte_queue heard = { 0 };
	for (int count = 0; input.left && count < LINES_MAX; count++) {
		const uint8_t *end = memchr(input.next, '\n', input.left);
		struct reader line = input;
		reader_slice(&input, end ? (size_t)(end + 1 - input.next) : input.left, &line);
		if (*line.next == '!')
			move_sentry(reader_over(line.next + 1, line.left - 1 - !!end));
		else
			host_pwrite(client, line.next, line.left, -1, 0);
		turn_loop();
		take_calls(events);
		check_messages(client, &heard);
	}
	buffer_free(&heard.bytes);
}

void fuzz_one(struct reader input)
{
	size_t fd_count = count_descriptors();
	int client[2], events[2];
	EXPECT(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, client) &&
	       !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, events));
	struct plan plan = { .workdir = "/work", .home = "/home" };
	struct layout_part root = { { VIEW_TMP, "/" } };
	struct sandbox sandbox = { .layout = { &root, 1 },
				   .process = { .envp = (const char *[]){ "HOME=/home", "A=1", NULL },
						.cwd = "/work",
						.stdio = { { -1 }, { -1 }, { -1 } } },
				   .platform = "seccomp" };
	struct launcher l = { &sandbox, getpid(), { -1 }, .events = events[0] };
	struct box box = { { "b", "/b" },     &plan,	      &(struct store){ .current = -1 },
			   .listener.fd = -1, .notes.fd = -1, .launcher = &l,
			   .jail = "none" };
	server_prepare(&box, &sandbox);
	connection_new(&box, client[0]);
	converse(input, client[1], events[1]);

	box.hooks.finish(&box.hooks);
	list_for_each_safe(c, &box.connections, struct connection, link)
		connection_close(c);
	watch_cancel(&box.notes);
	free(sandbox.network.published);
	while (call_count--) {
		close(calls[call_count].connection);
		close_if_open(&calls[call_count].file);
	}
	call_count = 0;
	close(client[1]);
	close(events[0]);
	close(events[1]);
	EXPECT(!error_status() && list_empty(&loop.watches) && count_descriptors() == fd_count);
}
