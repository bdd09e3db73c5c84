/* The command `create`. A fork of it becomes the box's launcher, and it exits once that says it is ready. */
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "boot/boot.h"
#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/box/server/server.h"
#include "cmd/fatal.h"
#include "cmd/run/report.h"
#include "cmd/run/setup.h"
#include "host/changes/live.h"
#include "host/changes/session.h"
#include "host/file.h"
#include "host/path.h"
#include "host/protection/pin.h"

#define IDLE_TIMEOUT_DEFAULT "1h"

static struct box box; /* static, so that an exit from anywhere can free its name */

static void release_name(void)
{
	if (box.home.name)
		state_release(&box.home);
}

static int open_owner(const char *text)
{
	if (!text)
		return -1;
	char *end;
	long pid = strtol(text, &end, 10);
	if (*end || pid <= 0 || pid > INT_MAX)
		fatal("--owner \"%s\" is not a process id", text);
	int fd = pidfd_open((pid_t)pid, 0);
	if (fd < 0)
		fatal("cannot follow --owner %ld: %m", pid);
	return fd;
}

/* From here on the launcher holds nothing of its caller's, and says its messages into a pipe. */
static void leave_caller(const struct options *o, const struct sandbox *sandbox, int notes)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null < 0)
		fatal("cannot open /dev/null: %m");
	setsid();
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(notes, STDERR_FILENO);
	if (o->trace && !o->trace_path)
		dup3(notes, sandbox->trace_fd, O_CLOEXEC);
	close(null);
	close(notes);
	close_inherited();
}

/* In short, for whoever finds the box dead later. */
static const char *explain_death(const struct options *o, const struct outcome *outcome)
{
	if (outcome->kind == OUTCOME_TIMED_OUT)
		return text_of("timed out after %s", o->timeout);
	if (consumption_was_fatal(&outcome->used))
		return outcome->used.limits_hit & 1U << LIMIT_OUTPUT ? "it passed --max-output"
								     : "it passed --cpu-time";
	if (outcome->kind == OUTCOME_ENDED && outcome->wait_status)
		return "its sentry was killed for its limit on memory";
	if (!o->reports.summary) /* which would be the last thing said */
		return last_said();
	return outcome->kind == OUTCOME_SENTRY_DIED ? "its sentry died" : "its changes or its reports failed";
}

static _Noreturn void become_launcher(const struct arguments *a, int notes)
{
	struct options o = a->sandbox;
	if (o.reports.report)
		report_expect(o.reports.report);
	box.home = state_claim(a->name);
	atexit(release_name);

	struct sandbox sandbox = { .process = { (const char **)o.command,
						.stdio = { { -1 }, { -1 }, { -1 } } },
				   .box = &box.hooks };
	*APPEND(o.grants, o.grant_count) = (struct grant_option){ VIEW_HIDE, state_root() };
	struct plan plan = setup_plan(&o, &sandbox);
	setup_open(&o, &plan, &sandbox);
	sandbox_pin(&sandbox, state_root());
	sandbox.process.ignored_signals = 0; /* as under nohup: later commands have other callers */
	struct store tracked = sandbox.session ? sandbox.session->store : live_track(&sandbox);
	if (sandbox.session)
		sandbox.session->applied = path_join(box.home.path, BOX_APPLIED);
	box.store = &tracked;
	box.words = a->words;
	box.cwd = path_absolute(".");
	box.plan = &plan;
	box.changes = o.changes.run ? path_absolute(o.changes.run) : NULL;
	box.listener.fd = state_listen(&box.home);
	server_prepare(&box, &sandbox);
	leave_caller(&o, &sandbox, notes);

	struct outcome outcome;
	launcher_run(&sandbox, boot, &outcome);
	exit_on_error();
	if (outcome.kind == OUTCOME_ENDED && !consumption_was_fatal(&outcome.used) && box.was_halted)
		outcome.wait_status = 0;
	outcome.discarded_writes = 0; /* that is what removing a box is for */
	int status = setup_finish(&o, &plan, &sandbox, &outcome);
	server_conclude(&box, status ? explain_death(&o, &outcome) : NULL);
	box.home.name = NULL;
	exit(status);
}

static void show_notes(int notes)
{
	char bytes[PIPE_BUF];
	for (ssize_t got; (got = read(notes, bytes, sizeof bytes)) > 0;)
		write_fully(STDERR_FILENO, bytes, got, -1);
}

/* The launcher has said why, and has written any report. */
static _Noreturn void follow_failure(pid_t launcher, int notes)
{
	int status = 0;
	waitpid(launcher, &status, 0);
	show_notes(notes);
	if (WIFSIGNALED(status))
		say("the box's launcher died of signal %d before the box was ready", WTERMSIG(status));
	_exit(EXIT_OWN_ERROR);
}

const char *box_create(const struct arguments *a)
{
	int64_t idle_ms = argument_milliseconds("--idle-timeout", a->idle_timeout ?: IDLE_TIMEOUT_DEFAULT);
	int ready[2], notes[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ready) ||
	    pipe2(notes, O_CLOEXEC | O_NONBLOCK))
		fatal("cannot open a descriptor: %m; raise ulimit -n");
	box = (struct box){ .idle_timeout_ns = MIN((uint64_t)idle_ms, FOREVER / NS_PER_MS) * NS_PER_MS,
			    .owner.fd = open_owner(a->owner),
			    .notes.fd = notes[0],
			    .creator = ready[1] };
	fflush(stdout);
	signal(SIGCHLD, SIG_DFL);
	pid_t launcher = fork();
	if (launcher < 0)
		fatal("cannot fork: %m; raise ulimit -u");
	if (!launcher) {
		close(ready[0]);
		become_launcher(a, notes[1]);
	}
	close(ready[1]);
	close(notes[1]);
	close_if_open(&box.owner.fd);
	char name[NAME_MAX + 1] = "";
	if (TEMP_FAILURE_RETRY(read(ready[0], name, NAME_MAX)) <= 0)
		follow_failure(launcher, notes[0]);
	show_notes(notes[0]);
	close(ready[0]);
	close(notes[0]);
	return text_of("%s", name);
}

int command_create(const struct arguments *a)
{
	const char *name = box_create(a);
	if (a->json) {
		struct rpc rpc = rpc_open(name);
		puts(json_dumps(rpc_call(&rpc, "inspect", NULL), JSON_ENSURE_ASCII));
	} else {
		puts(name);
	}
	return 0;
}
