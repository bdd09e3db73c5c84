/* The first record of a snapshot, which leads to all the others; and the namespaces of a task. */
#include "base/core.h"
#include "fs/stdio.h"
#include "net/snapshot/snapshot.h"
#include "sentry/cgroup_ns.h"
#include "sentry/ipc/ipc.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/uts.h"

static void *create_uts_ns(struct snapshot *s, void *object)
{
	struct uts_ns *ns = object;
	struct user_ns *owner = snap_need(s, "owner", user_ns, ns->owner);
	ns = ns ?: snapshot_made(s, uts_ns_new(owner, "", ""));
	SNAP(s, "id", ns->id);
	SNAP_TEXT(s, "hostname", ns->hostname);
	SNAP_TEXT(s, "domainname", ns->domainname);
	return ns;
}

extern const struct snapshot_kind uts_ns_snapshot, cgroup_ns_snapshot;
SNAPSHOT_KIND(uts_ns, .create = create_uts_ns);

static void *create_cgroup_ns(struct snapshot *s, void *object)
{
	struct cgroup_ns *ns = object;
	struct user_ns *owner = snap_need(s, "owner", user_ns, ns->owner);
	ns = ns ?: snapshot_made(s, cgroup_ns_new(owner));
	SNAP(s, "id", ns->id);
	return ns;
}

SNAPSHOT_KIND(cgroup_ns, .create = create_cgroup_ns);

void namespaces_snapshot(struct snapshot *s, struct namespaces *ns)
{
	SNAP_HOLD(s, "pid_ns", pid_ns, ns->pid);
	SNAP_HOLD(s, "mount_ns", mount_ns, ns->mount);
	SNAP_HOLD(s, "net_ns", net_ns, ns->net);
	SNAP_HOLD(s, "ipc_ns", ipc_ns, ns->ipc);
	SNAP_HOLD(s, "uts_ns", uts_ns, ns->uts);
	SNAP_HOLD(s, "cgroup_ns", cgroup_ns, ns->cgroup);
}

static void given_fields(struct snapshot *s, struct task *init)
{
	bool hides_init = init->ns.pid->parent;
	if (snap_flag(s, "hides_init", hides_init) != hides_init)
		snapshot_fail(s, "it was saved by %s; restore it with that",
			      hides_init ? "sentry-run or sentry-box" : "sentry-oci");
	snap_given(s, "user_ns", user_ns, init->kernel->user_ns);
	if (hides_init)
		snap_given(s, "outer_pid_ns", pid_ns, init->ns.pid->parent);
	snap_given(s, "pid_ns", pid_ns, init->ns.pid);
	snap_given(s, "mount_ns", mount_ns, init->ns.mount);
	snap_given(s, "net_ns", net_ns, init->ns.net);
	snap_given(s, "ipc_ns", ipc_ns, init->ns.ipc);
	snap_given(s, "uts_ns", uts_ns, init->ns.uts);
	snap_given(s, "cgroup_ns", cgroup_ns, init->ns.cgroup);
	snap_given(s, "init_pid", pid, init->caller.tid);
	snap_given(s, "init", task, init);
}

/* The saved terminals have taken their numbers by now, so a console gets one that is free. */
static void take_streams(struct snapshot *s, struct saved_container *saved)
{
	AUTO(fs_context) fs = snapshot_made(s, fs_context_new(mount_ns_root(s->view), 0));
	s->streams = snapshot_made(s, fd_table_new());
	snapshot_try(s, stdio_install(s->caller, fs, s->streams, saved->stdio), "open the standard streams");
	for (size_t i = 0; i < saved->spec->passed_count; i++) {
		struct passed_fd *passed = &saved->spec->passed[i];
		snapshot_try(s, stdio_install_at(s->caller, s->streams, passed->number, &passed->host),
			     "open a descriptor");
		passed->host.fd = -1;
	}
	stdio_mark_streams(s->streams);
	saved->container->has_streams = true;
}

static struct task *next_task(const struct container *c, struct task *t)
{
	do
		t = t ? list_next(&c->kernel->tasks, t, kernel_link)
		      : list_first(&c->kernel->tasks, struct task, kernel_link);
	while (t && t->container != c);
	return t;
}

/* Every task can be found before any file is opened, since a file in /proc may name one. */
static void *create_container(struct snapshot *s, void *object)
{
	struct saved_container *saved = object;
	struct container *c = saved->container;
	machine_snapshot(s);
	uint64_t last_id = snap_up_to(s, "last_id", core.last_id, 1ULL << 47);
	core.last_id = MAX(core.last_id, last_id);
	SNAP(s, "boot_ns", c->kernel->boot_ns);
	SNAP_ABI(s, "boot_id", c->kernel->boot_id);
	SNAP(s, "tasks_started", c->kernel->tasks_started);
	SNAP(s, "sleeps", core.sleeps);
	given_fields(s, c->init);
	snapshot_view_fields(s);
	SNAP_EACH(s, "member", struct task, t, next_task(c, NULL), next_task(c, t))
		snap_need(s, "task", task, t);
	snapshot_load_all(s, &pty_snapshot);
	if (s->loading)
		take_streams(s, saved);
	loop_table_snapshot(s, &c->loops);
	SNAP_HOLD(s, "first", pid, saved->first);
	SNAP_HOLD(s, "first_group", pid, saved->group);
	const struct task *first = saved->first ? saved->first->task : NULL;
	snap_check(s,
		   !saved->first ||
			   (first && saved->group && first != c->init && first == first->process->leader),
		   "first");
	if (s->loading && !saved->first && !saved->commands)
		snapshot_fail(s, "it is of a box, which has no command to go on with; use sentry-box create "
				 "--restore");
	SNAP_IF(s, "commands", saved->commands) {
		snap_check(s, saved->commands, "commands");
		saved->command_fields(s, saved->commands);
	}
	return saved;
}

static const struct snapshot_kind container_snapshot = { "container", create_container };

bool container_save(struct snapshot *s, struct saved_container *saved)
{
	const struct container *c = saved->container;
	list_for_each(t, &c->kernel->tasks, struct task, kernel_link)
		if (t->container != c && t != t->container->init)
			snapshot_refuse(s, "one container of a pod that has several");
	s->view = c->init->ns.mount;
	return snapshot_save(s, &container_snapshot, saved);
}

/* What no single record can show to be wrong. */
static void check_process(struct snapshot *s, const struct process *p)
{
	const struct pid_ns *ns = pid_home(p->pid);
	snap_check(s, p->zombie == !p->task_count && (!p->parent || !p->parent->zombie), "process");
	snap_check(s, ns->dead ? p->zombie : ns->reaper && !ns->reaper->zombie, "process");
}

void container_restore(struct snapshot *s, struct saved_container *saved)
{
	struct container *c = saved->container;
	struct kernel *k = c->kernel;
	s->view = c->init->ns.mount;
	k->freezer.active = true;
	snapshot_load(s, &container_snapshot, saved);
	fd_table_put(steal(s->streams));
	snap_check(s, !saved->first || !saved->first->task->process->zombie, "first");
	for (struct task *t = next_task(c, NULL); t; t = next_task(c, t))
		check_process(s, t->process);
	/* A task may end as soon as it runs, so none does until all have a thread. */
	AUTO_BUFFER workers = { 0 };
	for (struct task *t = next_task(c, NULL); t; t = next_task(c, t)) {
		struct worker *w = t->mm ? worker_reserve(k->workers) : NULL;
		snapshot_try(s, t->mm && !w ? -EAGAIN : 0, "start a thread");
		buffer_append(&workers, &w, sizeof(struct worker *));
	}
	struct worker **next = snapshot_made(s, workers.failed ? NULL : workers.data);
	for (struct task *t = next_task(c, NULL); t; t = next_task(c, t), next++)
		if (*next)
			worker_start(*next, t);
}
