/* The commands that change the state of a container: `start`, `kill`, `pause`, `resume` and `delete`. */
#include "cmd/oci/lifecycle.h"

#include <sys/socket.h>
#include <unistd.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/link_monitor.h"
#include "cmd/oci/log.h"
#include "cmd/oci/pod.h"
#include "cmd/oci/request.h"
#include "cmd/oci/staging.h"
#include "host/config/signal_name.h"
#include "host/network/shared_sockets.h"

enum { EXIT_GRACE_SECONDS = 3 };

/* A hook that fails stops the container. */
static void run_start_hooks(const struct record *r, const char *kind, enum status status)
{
	const char *fault = hooks_run(r, kind, status_names[status]);
	if (!fault)
		return;
	host_process_end(r->proxy);
	fatal("%s", fault);
}

void container_begin(const struct record *r)
{
	enum status status = container_status(r);
	if (status != STATUS_CREATED)
		fatal("cannot start %s: it is %s", r->id, status_names[status]);
	if (record_is_first(r))
		link_monitor_start(r);
	run_start_hooks(r, "startContainer", STATUS_CREATED);
	container_request(r, (struct message){ MESSAGE_START }, "start");
	run_start_hooks(r, "poststart", STATUS_RUNNING);
}

/* It does not wait, since the sandbox may be stuck. */
static void request_kill(const struct record *r, int signo, bool all)
{
	int connection = client_connect(record_sandbox_path(r, ""), MSG_DONTWAIT);
	struct message request = { MESSAGE_KILL, .control = { r->id, .signal = signo, .all = all } };
	exit_on_error();
	message_send(connection, &request, MSG_DONTWAIT);
	close(connection);
}

/* In cgroup version 1 not even SIGKILL ends a frozen process. */
static void thaw(const struct record *r)
{
	if (host_process_lives(r->proxy))
		cgroup_thaw(r->cgroup);
	exit_on_error();
}

void container_destroy(const struct record *r)
{
	thaw(r);
	/* The proxy process gets a moment to end as it would after `kill`, and so to write its report. */
	if (!r->creator.pid && container_takes_requests(r) && host_process_lives(r->proxy)) {
		request_kill(r, SIGKILL, true);
		host_process_await(r->proxy, EXIT_GRACE_SECONDS);
	}
	if (!host_process_end(r->proxy))
		fatal("cannot delete %s: its processes do not die", r->id);
	pod_lock(r);
	pod_leave(r);
	staging_clear(r);
	pod_unlock();
	container_cgroup_remove(r->cgroup);
	exit_on_error();
	const char *fault = hooks_run(r, "poststop", status_names[STATUS_STOPPED]);
	if (fault)
		log_warning(fault);
	record_remove(r->root, r->id);
}

int command_start(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	container_begin(&r);
	return 0;
}

int command_delete(const struct arguments *a)
{
	const char *id = *a->operands.list;
	struct record r;
	/* A creator may add to the record for as long as it lives. */
	if (a->force && record_find(a->root, id, &r) && !host_process_end(r.creator))
		fatal("cannot delete %s: the process that is creating it does not die", id);
	if (a->force && !record_find(a->root, id, &r)) {
		record_remove(a->root, id);
		return 0;
	}
	if (!a->force) {
		r = record_load(a->root, id);
		enum status status = container_status(&r);
		if (status != STATUS_STOPPED && status != STATUS_CREATED)
			fatal("cannot delete %s: it is %s; stop it, or add --force", id,
			      status_names[status]);
	}
	container_destroy(&r);
	shared_sockets_sweep(shared_sockets_path());
	return 0;
}

static int signal_named(const char *text)
{
	int signo = signal_parse(text);
	if (signo < 0)
		fatal("unknown signal \"%s\"", text);
	return signo;
}

/* The proxy process passes the signal on. */
static void signal_proxy(const struct record *r, int signo, bool may_have_ended)
{
	if (host_process_lives(r->proxy))
		kill(r->proxy.pid, signo);
	else if (!may_have_ended)
		fatal("cannot signal %s: container not running", r->id);
}

int command_kill(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	int signo = signal_named(a->operands.count > 1 ? a->operands.list[1] : "TERM");
	if (!container_takes_requests(&r)) {
		signal_proxy(&r, signo, a->all);
		return 0;
	}
	if (host_process_lives(r.proxy) && container_is_frozen(&r)) {
		request_kill(&r, signo, a->all);
		if (signo == SIGKILL)
			thaw(&r);
		return 0;
	}
	struct message request = { MESSAGE_KILL, .control = { r.id, .signal = signo, .all = a->all } };
	struct message answer = client_exchange(container_connect(&r), request);
	bool stopped = client_heard_status(&answer);
	if (answer.type == MESSAGE_REPLY || (stopped && a->all))
		return 0;
	/* A sentry that does not answer cannot save its container. */
	if (stopped || signo != SIGKILL || !host_process_end(r.proxy))
		fatal("cannot signal %s: %s", r.id, client_explain(&answer, NULL));
	return 0;
}

static int pause_or_resume(const struct arguments *a, enum message_type type)
{
	struct record r = record_load(a->root, *a->operands.list);
	if (type == MESSAGE_RESUME && cgroup_is_frozen(r.cgroup)) {
		thaw(&r);
		if (container_status(&r) != STATUS_PAUSED)
			return 0;
	}
	container_request(&r, (struct message){ type }, a->command->name);
	return 0;
}

int command_pause(const struct arguments *a)
{
	return pause_or_resume(a, MESSAGE_PAUSE);
}

int command_resume(const struct arguments *a)
{
	return pause_or_resume(a, MESSAGE_RESUME);
}
