/* The requests that start a process, a container's first or a later one, and what its client hears of it. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "boot/accounts.h"
#include "boot/server.h"
#include "common/protocol/codec.h"
#include "fs/host_stream.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/terminal.h"
#include "syscalls/recorder.h"

/* Time for the rest of a stopped process's group to put the terminal in order. */
#define STOP_DELAY_NS (20 * NS_PER_MS)

static struct client *client_of(struct process_watcher *watcher)
{
	return container_of(watcher, struct client, watcher);
}

/* The sandbox's end tells the launcher the same. */
static void tell_end(struct client *client, struct message last_word)
{
	client_send(client, &last_word);
	if (client->is_first && !client->server->over)
		client->server->last_word = last_word;
}

static void finish(struct client *client, struct message last_word)
{
	timer_stop(&client->timeout);
	host_streams_revoke(&client->lent);
	if (!client->gone)
		tell_end(client, last_word);
	client->ended = true;
	deferred_schedule(&client->work);
}

void process_end(struct client *client, struct message last_word)
{
	tell_end(client, last_word);
	client->gone = true;
}

/* A container's first process waits here, between MESSAGE_CREATE and MESSAGE_START. */
static int on_found(struct process_watcher *watcher, struct task *t)
{
	struct client *client = client_of(watcher);
	for (size_t i = 0; i < client->spec.listener_count; i++) {
		int err = network_open_listener(t, &client->spec.listeners[i]);
		if (err)
			return err;
	}
	if (client->wants_reply)
		client_send(client, &(struct message){ MESSAGE_REPLY, .result = client->stub_ancestor });
	while (client->container && !client->started)
		if (wait_killable(&t->caller, &client->start))
			return -EINTR;
	saving_arm(client, t);
	return 0;
}

static void on_started(struct process_watcher *watcher, struct task *t)
{
	pid_t pid = caller_pid_nr(&t->caller, t->process->pid);
	client_send(client_of(watcher), &(struct message){ MESSAGE_REPLY, .result = pid });
}

static void on_failed(struct process_watcher *watcher, bool in_cwd, int err)
{
	finish(client_of(watcher),
	       message_of_failure(in_cwd ? FAILED_CWD : FAILED_EXEC, err, "start the command"));
}

static void on_exited(struct process_watcher *watcher, int wait_status)
{
	struct client *client = client_of(watcher);
	finish(client,
	       (struct message){ MESSAGE_ENDED, .ended = { wait_status, .timed_out = client->timed_out } });
}

void process_abandon(struct client *client)
{
	if (client->spec.command)
		container_signal_command(client->server->first, client->spec.command, SIGKILL);
	else
		process_signal(client, SIGKILL, SIGNAL_FOR_COMMAND);
}

static void on_timeout(struct timer *timer)
{
	struct client *client = container_of(timer, struct client, timeout);
	client->timed_out = true;
	process_abandon(client);
}

static void tell_stop(struct timer *timer)
{
	struct client *client = container_of(timer, struct client, stop_delay);
	client_send(client, &(struct message){ MESSAGE_STOPPED, .signal.number = client->stop_signal });
}

static void on_stopped(struct process_watcher *watcher, int wait_status)
{
	struct client *client = client_of(watcher);
	client->stop_signal = WSTOPSIG(wait_status);
	if (WIFSTOPPED(wait_status))
		timer_start(&client->stop_delay, deadline_after(STOP_DELAY_NS));
	else
		timer_stop(&client->stop_delay);
}

static int complete_home(struct client *client, struct container *c)
{
	const char **last = client->spec.envp;
	if (!client->spec.lacks_home || !*last)
		return 0;
	while (last[1])
		last++;
	*last = client->home = account_home_variable(c, client->spec.uid);
	return client->home ? 0 : -ENOMEM;
}

/* A command of a box is answered only once its program runs. */
static void prepare_command(struct client *client, const struct message_control *control)
{
	struct process_spec *spec = &client->spec;
	core.limits_hit = 0; /* so that its user hears of them anew */
	client->watcher.found = NULL;
	client->watcher.started = on_started;
	client->timeout.fire = on_timeout;
	if (control->timeout_ns)
		timer_start(&client->timeout, deadline_after(control->timeout_ns));
	for (size_t i = 0; i < ARRAY_SIZE(spec->stdio); i++) {
		spec->stdio[i].lent = control->lends_streams ? &client->lent : NULL;
		if (spec->stdio[i].console) {
			spec->stdio[i].keeper = client->keeper;
			client->keeper = 0;
		}
	}
	for (size_t i = 0; i < spec->passed_count; i++)
		spec->passed[i].host.lent = spec->stdio->lent;
}

static void prepare_watcher(struct client *client, const struct process_spec *spec)
{
	client->watcher = (struct process_watcher){ on_found, on_failed, on_exited };
	if (!spec->for_engine) /* an engine has no job control */
		client->watcher.stopped = on_stopped;
	client->stop_delay.fire = tell_stop;
}

/* In place of starting one. */
static struct message adopt_restored(struct client *client, const struct message *request)
{
	prepare_watcher(client, &request->control.process);
	client->pid->task->process->watcher = &client->watcher;
	if (request->wants_reply)
		client_send(client, &(struct message){ MESSAGE_REPLY, .result = client->stub_ancestor });
	return reply_of(0);
}

void process_adopt_command(struct client *client, struct process *p, struct pid *group, uint64_t timeout_ns)
{
	client->spec.command = p->command;
	client->pid = pid_get(p->pid);
	client->group = pid_get(group);
	prepare_watcher(client, &client->spec);
	prepare_command(client, &(struct message_control){ .timeout_ns = timeout_ns });
	p->watcher = &client->watcher;
}

static int start_process(struct client *client, struct container *c, struct message *request)
{
	struct process_spec *spec = &request->control.process;
	if (!*spec->argv || !spec->cwd)
		return -EINVAL;
	memcpy(spec->stdio, client->spec.stdio, sizeof spec->stdio);
	spec->passed = client->spec.passed;
	spec->passed_count = client->spec.passed_count;
	client->spec = *spec;
	client->wants_reply = request->wants_reply;
	prepare_watcher(client, spec);
	if (spec->command)
		prepare_command(client, &request->control);
	int err =
		complete_home(client, c) ?: container_start(c, &client->spec, &client->watcher, &client->pid);
	if (!err)
		client->group = pid_get(client->pid->task->process->group);
	return err;
}

static struct message create(struct client *client, struct message *request)
{
	struct server *s = client->server;
	struct message_control *control = &request->control;
	client->id = control->id;
	client->is_first = !s->first;
	struct message failure = s->sandbox->engine ? mounts_set_up(client, &control->container)
						    : grants_mount(client, &control->container);
	if (failure.type)
		return failure;
	struct container *c = client->container;
	container_set_limits(c, &control->limits);
	c->record = client->record ?: s->sandbox->record;
	if (client->is_first) {
		s->first = c;
		container_pause(c, s->launcher_stopped);
		int err = network_start(s);
		if (err)
			return reply_unless(err, "make the network");
	}
	list_append(&s->creators, &client->creator_link);
	if (client->restoring)
		restoring_load(client);
	if (s->sandbox->box)
		return box_open(client, request);
	if (client->restoring)
		return adopt_restored(client, request);
	return reply_unless(start_process(client, c, request), "start a process");
}

struct message handle_create(struct client *client, struct message *request)
{
	if (client->pid || !request->control.id)
		return reply_unless(-EINVAL, "make a container");
	struct message outcome = create(client, request);
	if (outcome.type == MESSAGE_FAILED)
		finish(client, outcome);
	return (struct message){ 0 };
}

struct message handle_exec(struct client *client, struct message *request)
{
	const struct client *creator = creator_find(client->server, request->control.id);
	if (!creator || creator->container->paused)
		return refusal_by_status(creator);
	struct message identity = box_assume_user(client, &request->control);
	if (identity.type == MESSAGE_FAILED)
		return identity;
	int err = client_is_busy(client) ? -EINVAL : start_process(client, creator->container, request);
	return err ? reply_unless(err, "start a process") : (struct message){ 0 };
}

static int keep_passed(struct client *client, struct passed_fd passed)
{
	struct process_spec *spec = &client->spec;
	if (passed.number == PASSED_KEEPER && !client->pid && !client->keeper) {
		client->keeper = passed.host.fd;
		return 0;
	}
	if (client->pid || passed.number < 0)
		return -EINVAL;
	if (passed.number <= STDERR_FILENO) {
		spec->stdio[passed.number] = passed.host;
		return 0;
	}
	buffer_append(&client->passed, &passed, sizeof passed);
	spec->passed = (struct passed_fd *)client->passed.data;
	spec->passed_count = client->passed.size / sizeof passed;
	return client->passed.failed ? -ENOMEM : 0;
}

struct message handle_pass(struct client *client, struct message *request)
{
	request->passed.host.fd = request->fd;
	int err = request->has_fd ? keep_passed(client, request->passed) : -EMFILE;
	if (err) /* the process must not start without it */
		process_end(client, reply_unless(err, "open a descriptor"));
	else
		request->has_fd = false;
	return (struct message){ 0 };
}

struct message handle_record(struct client *client, struct message *request)
{
	if (client->record || !request->has_fd)
		return reply_unless(-EBADF, "record a container");
	void *memory = mmap(NULL, sizeof *client->record, PROT_READ | PROT_WRITE, MAP_SHARED, request->fd, 0);
	if (memory == MAP_FAILED)
		return reply_unless(-ENOMEM, "record a container");
	client->record = memory;
	recorder_attach(&client->server->deferred.kernel->config);
	return reply_of(0);
}

static bool is_waiting_for_start(const struct client *client)
{
	return client->spec.for_engine && client->container && !client->started;
}

/* Process 1 would ignore these, but under runc they end a container whose program has yet to run. */
static bool asks_to_end(int signo)
{
	return signo == SIGTERM || signo == SIGINT || signo == SIGHUP;
}

void process_signal(struct client *client, int signo, enum signal_target target)
{
	if (!client->pid || !client->pid->task || signo < 1 || signo > SIGNAL_MAX)
		return;
	struct process *p = client->pid->task->process;
	const struct pid *foreground = terminal_foreground(p);
	if (is_waiting_for_start(client) && asks_to_end(signo)) {
		process_kill(p, signo);
	} else if (target == SIGNAL_FOR_COMMAND) {
		signal_process(p, signo);
	} else if (target == SIGNAL_FOR_FOREGROUND && foreground && foreground != client->group) {
		terminal_signal(p, signo);
	} else {
		/* One that has made a group of its own would natively, as a rule, have led the caller's
		 * already. */
		signal_group(client->group, signo);
		if (p->group != client->group)
			signal_group(p->group, signo);
	}
}

struct message handle_signal(struct client *client, struct message *request)
{
	process_signal(client, request->signal.number, request->signal.target);
	return reply_of(0);
}

static void close_untaken(const struct host_stdio *host)
{
	if (host->fd >= 0)
		host_close(host->fd);
	if (host->fd >= 0 && host->keeper)
		host_close(host->keeper);
}

void process_forget(struct client *client)
{
	timer_stop(&client->stop_delay);
	timer_stop(&client->timeout);
	if (client->keeper)
		host_close(client->keeper);
	if (client->record) {
		if (client->container)
			client->container->record = NULL;
		munmap(client->record, sizeof *client->record);
	}
	if (client->container && !client->server->over)
		container_end(client->container);
	for (size_t i = 0; i < ARRAY_SIZE(client->spec.stdio); i++)
		close_untaken(&client->spec.stdio[i]);
	for (size_t i = 0; i < client->spec.passed_count; i++)
		close_untaken(&client->spec.passed[i].host);
	buffer_free(&client->passed);
	codec_storage_free(&client->storage);
	kfree(client->home);
	pid_put(client->pid);
	pid_put(client->group);
}
