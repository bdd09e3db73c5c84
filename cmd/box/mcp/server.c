/* The loop of `sentry-box mcp`. Each call of a tool runs in a child with its own connection to the box. So a
 * slow call holds up no other, killing the child cancels the call, and a tool need free nothing. */
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cmd/box/commands.h"
#include "cmd/box/mcp/request.h"
#include "cmd/fatal.h"
#include "common/clock.h"
#include "host/file.h"
#include "hostfilter/allowlist.h"

enum {
	REQUEST_BYTES_MAX = 64 << 20,
	RUNNING_MAX = 32,
	CALLS_MAX = 1024,	/* running or waiting */
	LAST_CALLS_SECONDS = 2, /* for those under way when the input ends */
};

struct call {
	struct mcp_request request;
	pid_t pid;    /* 0 while it waits */
	int response; /* the file in which the child leaves it */
};

struct server {
	const char *name; /* of the box */
	struct lines input;
	struct call calls[CALLS_MAX]; /* in the order in which they came */
	size_t count;
	uint64_t deadline; /* FOREVER until the input ends */
	bool stopping;
};

static int write_line(int fd, const json_t *message)
{
	AUTO_BUFFER line = { 0 };
	message_append(&line, message);
	return write_fully(fd, line.data, line.size, -1);
}

static json_t *failure(const struct mcp_request *request, const char *reason)
{
	struct result result = { .is_error = true };
	result_say(&result, "%s", reason);
	return mcp_request_succeed(request, result_finish(&result));
}

static void respond(struct server *s, json_t *response)
{
	if (write_line(STDOUT_FILENO, response))
		s->stopping = true;
	json_decref(response);
}

/* Before it reads anything that the guest has shaped. */
static int confine(const struct tool *tool)
{
	errno = tool->unconfined ? 0 : -allowlist_enforce(ROLE_LAUNCHER, 0);
	return errno ? error_set("cannot apply the launcher's allowlist: %m") : 0;
}

static _Noreturn void run_call(const struct server *s, const struct call *call)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	struct result result = { 0 };
	struct link box;
	if (!link_open(&box, s->name) && !confine(call->request.tool) &&
	    !tool_expand_home(&box, (json_t *)call->request.arguments))
		call->request.tool->run(&box, call->request.arguments, &result);
	const char *error = error_take();
	if (error) {
		result.is_error = true;
		result_say(&result, "%s", error);
	}
	_exit(write_line(call->response, mcp_request_succeed(&call->request, result_finish(&result))) != 0);
}

static void forget_call(struct server *s, struct call *call)
{
	if (call->pid)
		close_if_open(&call->response);
	mcp_request_free(&call->request);
	s->count--;
	memmove(call, call + 1, (s->calls + s->count - call) * sizeof *call);
}

static bool must_wait(const struct server *s, const struct call *call)
{
	size_t running = 0;
	for (const struct call *other = s->calls; other < s->calls + s->count; other++) {
		const struct tool *tool = other->request.tool;
		bool holds = tool->holds == HOLDS_ALL || call->request.tool->waits_for_all ||
			     (tool->holds == HOLDS_SAME_TOOL && tool == call->request.tool);
		running += other->pid != 0;
		if ((other < call && holds) || running == RUNNING_MAX)
			return true;
	}
	return false;
}

static void start_calls(struct server *s)
{
	for (size_t i = 0; i < s->count; i++) {
		struct call *call = &s->calls[i];
		if (call->pid || must_wait(s, call))
			continue;
		if (call->request.tool->prepare)
			call->request.tool->prepare();
		call->response = memory_file("", 0);
		call->pid = call->response < 0 ? -1 : fork();
		if (!call->pid)
			run_call(s, call);
		if (call->pid < 0) {
			error_set("cannot start the tool: %m");
			respond(s, failure(&call->request, error_take()));
			forget_call(s, &s->calls[i--]);
		}
	}
}

static void forward_response(struct server *s, int file)
{
	char bytes[1 << 16];
	ssize_t size;
	for (off_t offset = 0; (size = pread(file, bytes, sizeof bytes, offset)) > 0; offset += size)
		if (write_fully(STDOUT_FILENO, bytes, size, -1))
			s->stopping = true;
}

static void reap_calls(struct server *s)
{
	for (size_t i = 0; i < s->count; i++) {
		struct call *call = &s->calls[i];
		int status;
		if (!call->pid || waitpid(call->pid, &status, WNOHANG) <= 0)
			continue;
		if (status)
			respond(s, failure(&call->request, "the tool's process has failed"));
		else
			forward_response(s, call->response);
		forget_call(s, &s->calls[i--]);
	}
}

static void cancel_call(struct server *s, struct call *call)
{
	if (call->pid) {
		kill(call->pid, SIGKILL);
		waitpid(call->pid, NULL, 0);
	}
	forget_call(s, call);
}

static void take_line(struct server *s)
{
	struct mcp_request request = mcp_request_parse(&s->input);
	if (request.kind == REQUEST_CALL && s->count < CALLS_MAX) {
		s->calls[s->count++] = (struct call){ request };
		return;
	}
	if (request.kind == REQUEST_CALL)
		respond(s, failure(&request, "too many calls are under way; wait for some to end"));
	if (request.kind == REQUEST_ANSWERED)
		respond(s, json_incref(request.response));
	for (size_t i = 0; request.kind == REQUEST_CANCEL && i < s->count; i++)
		if (json_equal(s->calls[i].request.id, request.id))
			cancel_call(s, &s->calls[i--]);
	mcp_request_free(&request);
}

static void read_input(struct server *s)
{
	char bytes[1 << 16];
	ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
	if (size < 0 && errno == EAGAIN)
		return;
	if (size <= 0)
		s->deadline = deadline_after(LAST_CALLS_SECONDS * NS_PER_SEC);
	/* The end of the input also ends a last line that has no newline. */
	struct reader input = size > 0 ? reader_over(bytes, size) : reader_over("\n", 1);
	while (lines_next(&s->input, &input))
		take_line(s);
}

static void serve(struct server *s, int signals)
{
	while (!s->stopping && (s->deadline == FOREVER || s->count)) {
		struct pollfd watched[] = { { s->deadline == FOREVER ? STDIN_FILENO : -1, POLLIN },
					    { signals, POLLIN } };
		struct timespec patience = timespec_from_ns(ns_until(s->deadline, monotonic_now()));
		if (!ppoll(watched, ARRAY_SIZE(watched), &patience, NULL))
			return;
		struct signalfd_siginfo signal;
		if (watched[1].revents && read(signals, &signal, sizeof signal) > 0 &&
		    signal.ssi_signo != SIGCHLD)
			return;
		reap_calls(s);
		if (watched[0].revents)
			read_input(s);
		start_calls(s);
	}
}

static int catch_signals(void)
{
	static const int caught[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		sigaddset(&set, caught[i]);
	signal(SIGPIPE, SIG_IGN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	int signals = signalfd(-1, &set, SFD_CLOEXEC);
	if (signals < 0)
		fatal("cannot wait for signals: %m");
	return signals;
}

/* It waits, so that the changes are saved and the name is free for a server that starts next. */
static void remove_box(const char *name)
{
	struct link box;
	if (link_open(&box, name))
		return;
	link_call(&box, "remove", NULL);
	if (field(box.message, "error"))
		exit_on_error();
}

int command_mcp(const struct arguments *a)
{
	/* The box lasts exactly as long as this process, even if that is killed. */
	struct arguments own = *a;
	own.owner = text_of("%d", getpid());
	own.idle_timeout = "0";
	static struct server s = { .input.limit = REQUEST_BYTES_MAX, .deadline = FOREVER };
	s.name = own.name = box_create(&own);
	checkpoints_start(&own);
	serve(&s, catch_signals());
	while (s.count)
		cancel_call(&s, s.calls);
	remove_box(s.name);
	return 0;
}
