/* The requests that only a box gets, and the kernel tasks that carry out the slow ones among them. */
#include "boot/accounts.h"
#include "boot/server.h"
#include "fs/state.h"
#include "fs/vfs.h"
#include "sentry/cache/cache.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"

struct message box_open(struct client *creator, struct message *request)
{
	struct task *init = creator->container->init;
	AUTO(fs_context) fs = fs_context_new(mount_ns_root(init->ns.mount), 0);
	struct pathname workdir = { fs, .text = request->control.process.cwd };
	int err = fs ? vfs_chdir(&init->caller, &workdir) : -ENOMEM;
	if (err)
		return message_of_failure(FAILED_CWD, err, "enter the working directory");
	creator->started = true;
	restoring_start(creator);
	client_send(creator, &(struct message){ MESSAGE_REPLY });
	return reply_of(0);
}

struct message box_assume_user(struct client *client, struct message_control *control)
{
	int err = control->user ? account_assume(client->server->first, control->user, &control->process,
						 &client->storage)
				: 0;
	return err ? message_of_failure(FAILED_USER, err, "find the user") : reply_of(0);
}

static void run_job(struct task *t, void *argument)
{
	struct client *client = argument;
	struct kernel_job *job = &client->job;
	cache_begin_turn(t->kernel, NULL);
	int64_t result = job->run(t, job);
	host_close(job->file);
	container_kernel_task_end(t);
	client_send(client, &(struct message){ MESSAGE_REPLY, .result = result });
	job->task = NULL;
	client->ended = true;
	deferred_schedule(&client->work);
}

struct message box_start_job(struct client *client, struct message *request,
			     int64_t (*run)(struct task *t, const struct kernel_job *job))
{
	struct container *c = client->server->first;
	struct message_control *control = &request->control;
	if (!c || client_is_busy(client) || !request->has_fd)
		return reply_of(request->has_fd ? -EINVAL : -EMFILE);
	struct message identity = box_assume_user(client, control);
	if (identity.type == MESSAGE_FAILED)
		return identity;
	struct worker *worker = worker_reserve(c->kernel->workers);
	if (!worker)
		return reply_of(-EAGAIN);
	struct task *t = NULL;
	int err = container_kernel_task(c, &control->process, &t);
	if (err) {
		worker_start(worker, NULL);
		return reply_of(err);
	}
	request->has_fd = false;
	client->job = (struct kernel_job){ run, t, request->fd, control->process.cwd, control->files };
	worker_call(worker, t, run_job, client);
	return (struct message){ 0 };
}

int kernel_job_write(const struct kernel_job *job, const struct buffer *bytes)
{
	if (bytes->failed)
		return -ENOMEM;
	ssize_t written = UNLOCKED(host_pwrite(job->file, bytes->data, bytes->size, -1, 0));
	return written == (ssize_t)bytes->size ? 0 : (int)MIN(written, 0) ?: -EFBIG;
}

/* The process with the lowest number from *pid on, as one of its living tasks if it has any. */
static struct task *next_process(const struct container *c, pid_t *pid)
{
	const struct pid_ns *ns = c->init->ns.pid;
	for (struct pid *found; (found = pid_find_from(ns, *pid)); ++*pid) {
		struct task *t = found->task;
		*pid = pid_nr(found, ns);
		if (t && t == t->process->leader && t != c->init)
			return task_get(list_first(&t->process->tasks, struct task, process_link) ?: t);
	}
	return NULL;
}

static void describe_process(const struct task *t, pid_t pid, struct buffer *out)
{
	struct guest_process row = { .command = t->process->command,
				     .pid = pid,
				     .parent = pid_nr(t->process->parent->pid, t->container->init->ns.pid),
				     .uid = t->caller.cred->uid.effective,
				     .state = task_state(t) };
	memcpy(row.name, t->process->leader->comm, sizeof row.name);
	char argv[GUEST_ARGV_BYTES_MAX];
	AUTO(mm) mm = task_get_mm(t);
	if (mm)
		row.argv_size = mm_read(mm, argv, gaddr(mm->layout.arg_start),
					MIN(mm->layout.arg_end - mm->layout.arg_start, sizeof argv));
	buffer_append(out, &row, sizeof row);
	buffer_append(out, argv, row.argv_size);
}

static int64_t list_processes(struct task *t, const struct kernel_job *job)
{
	int err = 0;
	for (pid_t pid = 1; !err; pid++) {
		AUTO(task) listed = next_process(t->container, &pid);
		if (!listed)
			break;
		AUTO_BUFFER row = { 0 };
		describe_process(listed, pid, &row);
		err = kernel_job_write(job, &row);
	}
	return err;
}

struct message handle_processes(struct client *client, struct message *request)
{
	return box_start_job(client, request, list_processes);
}

struct message handle_usage(struct client *client, struct message *request)
{
	const struct container *c = client->server->first;
	if (!c || !request->has_fd)
		return reply_of(c ? -EMFILE : -EINVAL);
	struct vfs *vfs = c->kernel->vfs;
	struct guest_usage usage = { .tasks = c->tasks.used - 1, /* its init */
				     .memfd_bytes = storage_recount(vfs).memfd_bytes,
				     .output_bytes = core.output.used };
	usage.disk_bytes = storage_disk_used(&vfs->storage);
	return reply_of(host_pwrite(request->fd, &usage, sizeof usage, 0, 0));
}
