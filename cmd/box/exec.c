/* The command `exec`. An attached command gets the caller's own streams, so its data never passes through
 * here. This process stands for it towards the shell, as the launcher of sentry-run does. */
#include <stdio.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/fatal.h"
#include "host/launcher/streams.h"
#include "hostfilter/allowlist.h"

/* Signals wait until the command has started, but not for a box that does not answer. */
#define SIGNAL_PATIENCE_NS NS_PER_SEC

struct attachment {
	struct job job;
	struct rpc rpc;
	struct watch box, keeper;
	struct timer patience;
	const char *timeout; /* as it was typed */
	json_int_t command;
	int status; /* -1 while it runs */
};

static json_t *describe_environment(const struct arguments *a, bool has_terminal)
{
	struct environment env = { 0 };
	for (size_t i = 0; i < a->env_files.count; i++)
		environment_load(&env, a->env_files.list[i]);
	exit_on_error();
	for (size_t i = 0; i < a->env.count; i++)
		if (!environment_set(&env, a->env.list[i]))
			fatal("-e \"%s\" names no variable; write NAME=VALUE, or NAME for the host's value",
			      a->env.list[i]);
	if (has_terminal)
		environment_set_default(&env, "TERM", getenv("TERM"));
	json_t *described = json_object();
	for (size_t i = 0; i < env.count; i++) {
		const char *variable = env.variables[i], *equals = strchr(variable, '=');
		if (json_object_setn_new(described, variable, equals - variable, text_from(equals + 1)))
			fatal("the name of the variable \"%.*s\" is not UTF-8", (int)(equals - variable),
			      variable);
	}
	return described;
}

static json_t *describe_command(const struct arguments *a, bool has_terminal)
{
	json_t *argv = json_array();
	for (size_t i = 1; i < a->operands.count; i++)
		json_array_append_new(argv, text_from(a->operands.list[i]));
	int64_t timeout_ms = a->timeout ? argument_milliseconds("--timeout", a->timeout) : 0;
	if (a->timeout && !timeout_ms)
		fatal("--timeout \"%s\" is not a duration above zero", a->timeout);
	return json_pack("{so so so* so* so*}", "argv", argv, "env", describe_environment(a, has_terminal),
			 "cwd", a->workdir ? text_from(a->workdir) : NULL, "user",
			 a->user ? json_of_text(a->user) : NULL, "timeout_ms",
			 timeout_ms ? json_integer(timeout_ms) : NULL);
}

static int explain(const json_t *error)
{
	say("%s", rpc_message(error));
	return (int)field_number(error, "data.exit_code") ?: EXIT_OWN_ERROR;
}

static int run_detached(const struct arguments *a, struct rpc *rpc)
{
	json_t *params = describe_command(a, false);
	json_object_set_new(params, "detach", json_true());
	json_t *started = rpc_try(rpc, "exec", params, -1);
	if (!started)
		return explain(rpc->error);
	printf("%ld\n", field_number(started, "command"));
	return 0;
}

static void forward(struct job *job, int signo, enum signal_target target)
{
	struct attachment *at = container_of(job, struct attachment, job);
	if (!at->command) { /* the box has not answered yet, and hanging up ends whatever it has started */
		if (signo == SIGINT || signo == SIGTERM || signo == SIGHUP || signo == SIGQUIT)
			at->status = 128 + signo;
		return;
	}
	rpc_send(&at->rpc, "kill",
		 json_pack("{sI si ss}", "command", at->command, "signal", signo, "target",
			   signal_target_names[target]),
		 NULL, 0);
}

static void hear(struct attachment *at, const json_t *message)
{
	const char *notification = field_string(message, "method") ?: "";
	if (!at->command && field(message, "error")) {
		at->status = explain(field(message, "error"));
	} else if (!at->command) {
		at->command = field_number(message, "result.command");
		watch_arm(&at->job.signals, POLLIN);
	} else if (!strcmp(notification, "stopped")) {
		job_follow_stop(&at->job, (int)field_number(message, "params.signal"));
	} else if (!strcmp(notification, "exit")) {
		at->status = (uint8_t)field_number(message, "params.exit_code");
		if (field_true(message, "params.timed_out"))
			say("timed out after %s; raise --timeout if the command needs longer", at->timeout);
	}
}

static void on_message(struct watch *watch, uint32_t events)
{
	struct attachment *at = container_of(watch, struct attachment, box);
	if (!rpc_read(&at->rpc)) {
		say("the box \"%s\" has ended", at->rpc.name);
		at->status = EXIT_OWN_ERROR;
	}
	for (json_t *message; at->status < 0 && (message = rpc_next(&at->rpc)); json_decref(message))
		hear(at, message);
	watch_arm(watch, POLLIN);
}

static void on_impatient(struct timer *timer)
{
	watch_arm(&container_of(timer, struct attachment, patience)->job.signals, POLLIN);
}

/* It comes from the sentry, and so is hostile. */
static void on_terminal_request(struct watch *watch, uint32_t events)
{
	struct attachment *at = container_of(watch, struct attachment, keeper);
	struct message request, reply = { MESSAGE_TERMINAL };
	if (message_receive(watch->fd, &request, MSG_DONTWAIT))
		return;
	message_close(&request);
	reply.result =
		request.type == MESSAGE_TERMINAL ? job_serve_terminal(&at->job, &request, &reply) : -EINVAL;
	message_send(watch->fd, &reply, MSG_DONTWAIT);
	watch_arm(watch, POLLIN);
}

static void pass(struct process_spec *process, int number, struct host_stdio host)
{
	if (host.fd >= 0)
		*APPEND(process->passed, process->passed_count) = (struct passed_fd){ number, host };
}

static void send_exec(struct attachment *at, json_t *params, const struct process_spec *process)
{
	json_t *inherit = json_array();
	int *fds = must_have(calloc(process->passed_count + 1, sizeof *fds));
	for (size_t i = 0; i < process->passed_count; i++) {
		const struct host_stdio *host = &process->passed[i].host;
		fds[i] = host->fd;
		json_array_append_new(inherit, json_pack("{si si sb sI}", "number", process->passed[i].number,
							 "flags", host->flags, "console", host->console,
							 "terminal", (json_int_t)host->terminal));
	}
	json_object_set_new(params, "inherit", inherit);
	rpc_send(&at->rpc, "exec", params, fds, process->passed_count);
	free(fds);
}

/* The other ends of the command's streams must see it close them, so this process lets go of its own. */
static void start(struct attachment *at, const struct arguments *a, struct process_spec *process)
{
	int keeper[2] = { -1, -1 };
	if (at->job.terminal->fd >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, keeper))
		fatal("cannot make a socket: %m; raise ulimit -n");
	pass(process, PASSED_KEEPER, (struct host_stdio){ keeper[1], O_RDWR });
	size_t own_count = process->passed_count;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		pass(process, fd, process->stdio[fd]);
	send_exec(at, describe_command(a, keeper[0] >= 0), process);
	process->passed_count = own_count;
	streams_release(process);
	exit_on_error();
	at->keeper = (struct watch){ keeper[0], on_terminal_request };
	if (keeper[0] >= 0)
		watch_arm(&at->keeper, POLLIN);
}

static int run_attached(const struct arguments *a, struct rpc rpc)
{
	struct process_spec process = { 0 };
	size_t count = 0;
	for (size_t i = 1; i <= a->operands.count; i++)
		*APPEND(process.argv, count) = i < a->operands.count ? a->operands.list[i] : NULL;
	streams_claim_named(&process);
	memcpy(process.stdio, a->stdio, sizeof process.stdio);
	struct terminal terminal;
	struct attachment at = { { { job_catch_signals(), job_pass_signals }, &terminal, forward },
				 rpc,
				 { rpc.fd, on_message },
				 .patience.fire = on_impatient,
				 .timeout = a->timeout,
				 .status = -1 };
	terminal_open(&terminal, process.stdio);
	exit_on_error();
	start(&at, a, &process);
	group_probe_start(&at.job.probe, at.job.signals.fd);
	exit_on_error();
	errno = terminal.fd < 0
			? 0
			: -allowlist_enforce(ROLE_LAUNCHER, 0); /* only then does the sentry reach it */
	if (errno)
		fatal("cannot apply the launcher's allowlist: %m");
	watch_arm(&at.box, POLLIN);
	timer_start(&at.patience, deadline_after(SIGNAL_PATIENCE_NS));
	while (at.status < 0)
		loop_run_once();
	group_probe_dismiss(&at.job.probe);
	terminal_restore(&terminal);
	helper_reap(&at.job.probe.process);
	return at.status;
}

int command_exec(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	return a->detach ? run_detached(a, &rpc) : run_attached(a, rpc);
}
