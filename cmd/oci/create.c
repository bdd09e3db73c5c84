/* The commands `create`, `run` and `restore`: they put a container on record, start its proxy process and,
 * for a sandbox's first container, the launcher; and have the sentry create it. */
#include <sched.h>
#include <sys/wait.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/console.h"
#include "cmd/oci/descriptors.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/lifecycle.h"
#include "cmd/oci/pod.h"
#include "cmd/oci/proxy.h"
#include "cmd/oci/report.h"
#include "cmd/oci/request.h"
#include "cmd/oci/rootfs_view.h"
#include "cmd/oci/sandbox.h"
#include "cmd/oci/staging.h"
#include "cmd/oci/timens.h"
#include "cmd/oci/tuning.h"
#include "cmd/oci/userns.h"
#include "host/cgroup/container.h"
#include "host/file.h"
#include "host/snapshot/file.h"
#include "hostfilter/host.h"

enum { OOM_SCORE_MAX = 1000, OOM_SCORE_STUB_LEAD = 250 };

struct creation {
	struct bundle bundle;
	struct record record;
	struct proxy proxy;
	struct words host_sockets;
	const struct snapshot_file *snapshot; /* to restore, or NULL */
	int control;			      /* of a new sandbox, or -1 */
	int channel;			      /* between the creator and the proxy process */
	pid_t creator;
	bool replaces_proxy; /* by one that has a pid namespace of its own */
	bool keep;
};

static void on_exit_destroy(int status, void *context)
{
	struct creation *c = context;
	if (getpid() == c->creator && !c->keep) {
		c->keep = true;
		container_destroy(&c->record);
	}
}

static json_t *config_to_keep(const json_t *config)
{
	return json_pack("{sO sO* sO* so}", "process", field(config, "process"), "hooks",
			 field(config, "hooks"), "annotations", field_object(config, "annotations"), "linux",
			 tuning_to_keep(config));
}

static struct cgroup *plan_cgroup(const struct arguments *a, const struct bundle *b, const char *id)
{
	const char *manager = a->cgroup_manager ?: "cgroupfs";
	if (!strcmp(manager, "disabled"))
		return must_have(calloc(1, sizeof(struct cgroup)));
	if (strcmp(manager, "cgroupfs") != 0 && strcmp(manager, "systemd") != 0)
		fatal("--cgroup-manager must be cgroupfs, systemd or disabled, not \"%s\"", manager);
	return container_cgroup_plan(b->config, id, a->systemd_cgroup || !strcmp(manager, "systemd"));
}

static void claim(const struct arguments *a, struct creation *c)
{
	struct bundle *b = &c->bundle;
	struct record *r = &c->record, member;
	bool joins = sandbox_find(a->root, b, &member);
	if (b->process.listener_count && (joins || c->snapshot))
		fatal("a listening socket is not supported for a container that joins a pod, or is restored");
	*r = record_claim(a->root, *a->operands.list);
	r->bundle = b->path;
	r->rootfs = b->sources.list->path;
	c->creator = getpid();
	on_exit(on_exit_destroy, c);
	r->cgroup = plan_cgroup(a, b, r->id);
	exit_on_error();
	r->config = config_to_keep(b->config);
	exit_on_error();
	if (joins)
		pod_join(r, &member);
	record_save(r);
	const char *staging = record_sandbox_path(r, STAGING_NAME);
	if (!joins && (mkdir(staging, 0) || chmod(staging, STAGING_MODE)))
		fatal("cannot keep the state of %s: %m", r->id);
	if (b->dials_out)
		sandbox_add_resolver(r, b);
	c->control = joins ? -1 : client_make_control(record_sandbox_path(r, ""));
	exit_on_error();
}

/* The engine puts the container's interface into the namespace that it finds the proxy process in. */
static void enter_network(const char *path)
{
	AUTO_FD ns = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (path ? ns < 0 || setns(ns, CLONE_NEWNET) : unshare(CLONE_NEWNET))
		fatal("cannot enter %s: %m", path ?: "a new network namespace");
}

static void add_member(const struct creation *c, pid_t proxy)
{
	client_add_member(record_sandbox_path(&c->record, ""), proxy);
	exit_on_error();
}

/* The creator hears the sentry's pid. */
static void provide_sandbox(struct creation *c)
{
	if (c->control >= 0)
		sandbox_start(&c->record, &c->bundle, &c->proxy, c->host_sockets, c->control, c->channel);
	else
		message_send(c->channel, &(struct message){ MESSAGE_REPLY, .result = c->record.sentry.pid },
			     0);
}

/* `podman cp` and `podman top` enter the proxy process's pid namespace. In the host's, the first would need
 * root, and the second would list the host's processes.
 *
 * Returns in a new child of the creator. The launcher must not be in that namespace, which ends with the
 * container, so the old process starts it and then exits. */
static void continue_in_pid_namespace(struct creation *c)
{
	pid_t successor = HOST(clone, (long)(CLONE_PARENT | CLONE_NEWPID | SIGCHLD), NULL, NULL, NULL, NULL);
	if (!successor)
		return;
	if (successor < 0)
		fatal("cannot make a pid namespace: %s", strerror(-successor));
	add_member(c, successor);
	message_send(c->channel, &(struct message){ MESSAGE_REPLY, .result = successor }, 0);
	close(c->proxy.terminal);
	c->proxy.terminal = -1;
	proxy_settle(&c->proxy);
	provide_sandbox(c);
	_exit(0);
}

static _Noreturn void be_proxy(struct creation *c)
{
	/* Until it is on record, `delete` could not stop it from making cgroups. */
	struct message go_ahead;
	if (message_receive(c->channel, &go_ahead, 0))
		_exit(EXIT_FAILURE);
	if (!c->replaces_proxy)
		add_member(c, getpid());
	container_cgroup_enter(c->record.cgroup);
	exit_on_error();
	if (c->control >= 0)
		tuning_apply_on_host(c->bundle.config, &c->bundle.process.tuning);
	if (geteuid()) /* root enters last, since it needs its power over the host until then */
		userns_enter(&c->bundle.userns);
	timens_prepare(&c->bundle, &c->record);
	if (!c->bundle.dials_out)
		enter_network(c->bundle.namespace_paths[SHARED_NET]);
	if (c->replaces_proxy)
		continue_in_pid_namespace(c);
	proxy_settle(&c->proxy);
	if (!c->replaces_proxy)
		provide_sandbox(c);
	close(c->control);
	descriptors_close_listeners(&c->bundle.process);
	/* If the creator dies, all of this goes with it. */
	if (message_receive(c->channel, &go_ahead, 0))
		_exit(EXIT_FAILURE);
	if (c->bundle.dials_out) /* only the launcher stays in the host's */
		enter_network(NULL);
	rootfs_view_enter(&c->bundle);
	staging_close_id_maps(&c->bundle.sources);
	userns_enter(&c->bundle.userns);
	message_send(c->channel, &(struct message){ MESSAGE_REPLY }, 0);
	close(c->channel);
	proxy_run(&c->proxy);
}

static void start_proxy(struct creation *c)
{
	int channel[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel))
		fatal("cannot make a socket: %m");
	c->proxy.connection = container_connect(&c->record);
	c->bundle.userns = userns_open(&c->bundle, &c->record);
	staging_open_id_maps(&c->bundle.sources, c->bundle.userns);
	c->replaces_proxy = config_is_podman(c->bundle.config);
	pid_t pid = proxy_fork();
	c->channel = channel[!pid];
	close(channel[pid != 0]);
	if (!pid)
		be_proxy(c);
	close(c->bundle.userns);
	close(c->control);
	descriptors_close_listeners(&c->bundle.process);
	c->record.proxy = host_process_of(pid);
	record_save(&c->record);

	struct message ready = client_exchange(c->channel, (struct message){ MESSAGE_REPLY });
	if (c->replaces_proxy && ready.type == MESSAGE_REPLY) {
		c->record.proxy = host_process_of((pid_t)ready.result);
		record_save(&c->record);
		int ended = 0;
		if (waitpid(pid, &ended, 0) > 0 && ended)
			fatal("cannot start the sandbox of %s", c->record.id);
		ready = client_receive(c->channel);
	}
	int status = 0;
	if (client_heard_status(&ready) && waitpid(pid, &status, 0) > 0 && WIFEXITED(status))
		exit(EXIT_FAILURE); /* it has said why */
	if (ready.type != MESSAGE_REPLY)
		fatal("cannot start the sandbox of %s: %s", c->record.id,
		      client_heard_status(&ready) ? "it was killed" : client_explain(&ready, NULL));
	if (c->control >= 0)
		c->record.sentry = host_process_of((pid_t)ready.result);
}

static bool set_oom_score(pid_t pid, int score)
{
	return host_file_write(text_of("/proc/%d/oom_score_adj", pid),
			       text_of("%d", MIN(score, OOM_SCORE_MAX)));
}

/* Every stub of the container will descend from one, which has `jailed_pid` in the jail. When memory runs
 * out, they are to go before the sentry, which would take all the others with it. */
static void place_stubs(struct creation *c, int64_t jailed_pid)
{
	const struct record *r = &c->record;
	pid_t ancestor = (pid_t)field_number(container_stubs(r), text_of("%ld", jailed_pid));
	int score = c->bundle.process.oom_score_adj;
	if (!ancestor)
		fatal("cannot create %s: its sandbox has ended", r->id);
	if (!record_is_first(r))
		container_cgroup_adopt(r->cgroup, ancestor);
	exit_on_error();
	set_oom_score(r->proxy.pid, score);
	if (!record_is_first(r) || set_oom_score(r->sentry.pid, score))
		set_oom_score(ancestor, score + OOM_SCORE_STUB_LEAD);
}

static int64_t request_creation(const struct creation *c)
{
	const struct bundle *b = &c->bundle;
	struct message request = { MESSAGE_CREATE,
				   .control = { c->record.id, b->container, b->process, b->limits } };
	snapshot_file_send(c->proxy.connection, MESSAGE_RESTORE, c->snapshot);
	exit_on_error();
	struct message answer = client_exchange(c->proxy.connection, request);
	if (answer.type == MESSAGE_REPLY && answer.result >= 0)
		return answer.result;
	if (client_heard_status(&answer))
		container_need_sentry(&c->record);
	fatal("cannot %s %s: %s", c->snapshot ? "restore" : "create", c->record.id,
	      client_explain(&answer, &b->process));
}

static void create(const struct arguments *a, struct creation *c, bool detached)
{
	struct record *r = &c->record;
	struct process_spec *process = &c->bundle.process;
	c->host_sockets = a->host_sockets;
	bundle_read(a->bundle, &c->bundle);
	descriptors_find(a, descriptors_activate(process), process);
	claim(a, c);
	c->proxy = (struct proxy){
		.terminal = console_choose_streams(a, field(r->config, "process"), detached, process->stdio),
		.detached = detached || field_true(r->config, "process.terminal"),
		.process = process,
		.report = oci_report_open(a->report_dir, r, &c->bundle),
	};
	start_proxy(c);
	const json_t *resources = field_object(c->bundle.config, "linux.resources");
	cgroup_limit(r->cgroup, resources);
	exit_on_error();
	const char *fault = hooks_run(r, "prestart", "creating") ?: hooks_run(r, "createRuntime", "creating");
	if (fault)
		fatal("%s", fault);
	pod_lock(r);
	staging_mount(r, &c->bundle.sources);
	oci_report_hand_over(c->proxy.report, c->proxy.connection);
	place_stubs(c, request_creation(c));
	pod_unlock();
	if (field_set(resources, "cpu.cpus"))
		container_update(r, resources, (struct guest_limits){ 0 });
	descriptors_close_passed(process);
	close(c->proxy.connection);
	close(c->proxy.terminal);

	/* The record is whole before the proxy process is told to outlive this process. */
	r->creator = (struct host_process){ 0 };
	record_save(r);
	proxy_announce(a, r->proxy.pid, "standard");
	if (client_exchange(c->channel, (struct message){ MESSAGE_REPLY }).type != MESSAGE_REPLY)
		fatal("cannot create %s: its proxy process has ended", r->id);
	close(c->channel);
}

int command_create(const struct arguments *a)
{
	struct creation *c = must_have(calloc(1, sizeof *c));
	create(a, c, true);
	c->keep = true;
	return 0;
}

static int run(const struct arguments *a, const struct snapshot_file *snapshot)
{
	struct creation *c = must_have(calloc(1, sizeof *c));
	c->snapshot = snapshot;
	create(a, c, a->detach);
	if (!a->detach)
		proxy_hold_signals();
	container_begin(&c->record);
	c->keep = a->detach || a->keep;
	return a->detach ? 0 : proxy_wait(c->record.proxy.pid);
}

int command_run(const struct arguments *a)
{
	return run(a, NULL);
}

int command_restore(const struct arguments *a)
{
	const struct snapshot_file *snapshot = snapshot_file_open(a->image_path);
	exit_on_error();
	return run(a, snapshot);
}
