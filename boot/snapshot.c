/* The requests that save a container in a snapshot, and that fill a new one from a snapshot.
 *
 * The saving itself is deferred work, and so runs on the loop's thread. No timer fires and no host descriptor
 * is served meanwhile, and with the tasks frozen nothing at all changes. */
#include "sentry/snapshot/snapshot.h"

#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/core.h"
#include "boot/server.h"
#include "common/sparse.h"
#include "fs/vfs.h"
#include "platform/platform.h"

#define FREEZE_TIMEOUT_NS (5 * NS_PER_SEC)
#define FREEZE_STEP_NS (200 * NS_PER_US)

/* The client must know which has failed, since the sandbox runs on after a save. */
static struct message failure_of(bool saving, const char *text)
{
	struct message m = { MESSAGE_FAILED, .failure = { FAILED_SNAPSHOT, saving } };
	snprintf(m.failure.path, sizeof m.failure.path, "cannot %s: %.990s",
		 saving ? "save the sandbox" : "restore the snapshot", text);
	return m;
}

static const struct client *creator_of(const struct server *s, const struct container *c)
{
	list_for_each(creator, &s->creators, struct client, creator_link)
		if (creator->container == c && !creator->ended)
			return creator;
	return NULL;
}

static void forget_request(struct saving *saving)
{
	struct freezer *freezer = &saving->container->kernel->freezer;
	if (freezer->check == &saving->timer)
		freezer->check = NULL;
	if (saving->input)
		saving->input->awaited = NULL;
	inode_put(saving->input);
	timer_stop(&saving->timer);
	deferred_cancel(&saving->work);
	host_close(saving->fd);
	task_put(saving->container->init);
	*saving = (struct saving){ 0 };
}

void saving_cancel(struct client *client)
{
	struct container *c = client->saving.container;
	if (!c)
		return;
	forget_request(&client->saving);
	kernel_thaw(c->kernel);
}

static void fail(struct client *client, const char *text)
{
	struct message failure = failure_of(true, text);
	client_send(client, &failure);
	saving_cancel(client);
}

static void add_commands(struct saved_container *saved, struct saved_commands *commands)
{
	if (!commands->server->sandbox->box)
		return;
	saved->command_fields = saved_commands_fields;
	saved->commands = commands;
}

static void conclude(struct client *client)
{
	struct saving *saving = &client->saving;
	if (saving->wants_reply)
		client_send(client, &(struct message){ MESSAGE_REPLY });
	if (!saving->request.ends_sandbox) {
		saving_cancel(client);
		return;
	}
	forget_request(saving);
	client->server->last_word = (struct message){ MESSAGE_ENDED, .ended.saved = true };
	client->server->over = true;
}

/* Returns false if it is too early. The records are no part of what the guest has used. */
static bool write_snapshot(struct client *client, const struct client *creator)
{
	struct server *server = client->server;
	struct saving *saving = &client->saving;
	struct snapshot s = { .fd = saving->fd, .caller = &saving->container->init->caller };
	s.layout = server->sandbox->engine ? NULL : &server->sandbox->layout;
	s.seed = server->sandbox->network.seed;
	struct saved_container saved = { saving->container, creator->pid, creator->group };
	struct saved_commands commands = { server };
	add_commands(&saved, &commands);
	uint64_t heap_limit = heap_quota.limit;
	heap_quota.limit *= 2;
	int err = saved.commands ? saved_commands_fetch(&commands) : 0;
	snapshot_try(&s, err, "list the box's commands");
	bool written = !err && container_save(&s, &saved);
	buffer_free(&commands.list);
	heap_quota.limit = heap_limit;
	if (written)
		conclude(client);
	else if (err != -EAGAIN)
		fail(client, s.error);
	return err != -EAGAIN;
}

static void fail_late(struct client *client, const struct task *late)
{
	char text[128] = "a request for its files is still under way";
	if (late)
		snprintf(text, sizeof text, "\"%s\" %s", late->comm,
			 late->vfork_parent ? "is between vfork and exec" : "does not stop");
	fail(client, text);
}

static void advance(struct deferred_work *work)
{
	struct client *client = container_of(work, struct client, saving.work);
	struct saving *saving = &client->saving;
	const struct client *creator = creator_of(client->server, saving->container);
	struct task *late;
	saving->deadline = saving->deadline ?: deadline_after(FREEZE_TIMEOUT_NS);
	if (!creator || client->server->over) {
		saving_cancel(client);
		return;
	}
	if (kernel_freeze_step(saving->container->kernel, &late) && write_snapshot(client, creator))
		return;
	if (monotonic_now() < saving->deadline)
		timer_start(&saving->timer, deadline_after(FREEZE_STEP_NS));
	else
		fail_late(client, late && late->context ? late : NULL);
}

static void on_timer(struct timer *timer)
{
	deferred_schedule(&container_of(timer, struct saving, timer)->work);
}

struct message handle_save(struct client *client, struct message *request)
{
	const struct client *creator = creator_find(client->server, request->control.id);
	const struct snapshot_request *wanted = &request->control.snapshot;
	bool waits = wanted->at_input || wanted->delay_ns;
	if (!creator || creator->started == waits)
		return refusal_by_status(creator);
	if (!request->has_fd || client->saving.container || (waits && creator != client))
		return reply_unless(request->has_fd ? -EINVAL : -EMFILE, "save the sandbox");
	request->has_fd = false;
	task_get(creator->container->init); /* so that the container is not freed, should it end */
	client->saving = (struct saving){ creator->container,
					  *wanted,
					  request->fd,
					  request->wants_reply,
					  .timer.fire = on_timer,
					  .work = { &client->server->deferred, advance } };
	if (!waits)
		deferred_schedule(&client->saving.work);
	return (struct message){ 0 };
}

void saving_arm(struct client *creator, const struct task *first)
{
	struct saving *saving = &creator->saving;
	const struct file *input = first->files ? fd_table_peek(first->files, STDIN_FILENO) : NULL;
	if (saving->request.delay_ns) {
		timer_start(&saving->timer, deadline_after(saving->request.delay_ns));
	} else if (saving->request.at_input && input) {
		first->kernel->freezer.check = &saving->timer;
		saving->input = inode_get(input->inode);
		saving->input->awaited = freeze_for_input;
	}
}

struct restoring {
	struct snapshot snapshot;
	struct client *client;
	bool replaces_changes;
};

/* Half a container cannot be taken apart, so the sandbox ends. */
static _Noreturn void abandon(struct snapshot *s)
{
	struct client *client = container_of(s, struct restoring, snapshot)->client;
	struct message failure = failure_of(false, s->error);
	client_send(client, &failure);
	platform_halt(client->server->deferred.kernel->platform);
	launcher_tell(&failure);
	_exit(0);
}

/* Code cannot run from a file system that is mounted noexec, so there the snapshot is copied. */
static void make_mappable(struct snapshot *s)
{
	enum { CHUNK_BYTES = 256 << 10 };
	struct statfs fs;
	struct statx status;
	if (host_fstatfs(s->fd, &fs) || !(fs.f_flags & ST_NOEXEC) || host_statx(s->fd, "", &status))
		return;
	int copy = host_memfd_create("snapshot");
	snapshot_try(s, copy < 0 ? copy : host_ftruncate(copy, (off_t)status.stx_size), "copy it");
	AUTO_FREE char *chunk = snapshot_made(s, kalloc_raw(CHUNK_BYTES));
	struct sparse_reader from = { s->fd, 0, (off_t)status.stx_size };
	for (ssize_t got; (got = sparse_read(&from, chunk, CHUNK_BYTES));) {
		snapshot_try(s, got, "read it");
		if (host_pwrite(copy, chunk, got, from.pos - got, 0) != got)
			snapshot_try(s, -ENOSPC, "copy it");
	}
	host_close(s->fd);
	s->fd = copy;
}

struct message handle_restore(struct client *client, struct message *request)
{
	if (client->server->first)
		return failure_of(false, "only the first container of a sandbox can be restored");
	struct restoring *restoring =
		request->has_fd && !client->restoring ? kalloc(sizeof *restoring) : NULL;
	if (!restoring) { /* the container must not start without it */
		process_end(client,
			    reply_unless(request->has_fd ? -ENOMEM : -EMFILE, "restore the snapshot"));
		return (struct message){ 0 };
	}
	request->has_fd = false;
	*restoring = (struct restoring){ { true, request->fd, .abandon = abandon },
					 client,
					 request->control.snapshot.replaces_changes };
	client->restoring = restoring;
	snapshot_open(&restoring->snapshot, request->control.snapshot.check_data);
	make_mappable(&restoring->snapshot);
	return reply_of(0);
}

bool restoring_replaces_changes(const struct client *client)
{
	return client->restoring->replaces_changes;
}

void restoring_load(struct client *client)
{
	struct snapshot *s = &client->restoring->snapshot;
	const struct server *server = client->server;
	struct saved_container saved = { client->container, .stdio = client->spec.stdio,
					 .spec = &client->spec };
	struct saved_commands commands = { client->server };
	add_commands(&saved, &commands);
	s->caller = &client->container->init->caller;
	vfs_set_guest_running(s->caller->vfs, false);
	container_restore(s, &saved);
	buffer_free(&commands.list);
	vfs_set_guest_running(s->caller->vfs, !server->sandbox->engine);
	if (server->sandbox->box) {
		pid_put(saved.first);
		pid_put(saved.group);
		return;
	}
	client->pid = saved.first;
	client->group = saved.group;
}

void restoring_start(struct client *client)
{
	if (!client->restoring)
		return;
	kfree(steal(client->restoring));
	if (client->pid && client->pid->task)
		saving_arm(client, client->pid->task);
	kernel_thaw(client->container->kernel);
}
