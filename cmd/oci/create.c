/* The commands `create`, `run` and `restore`: they put a container on record, start its proxy process, and
 * have the sentry create it. */
#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/console.h"
#include "cmd/oci/descriptors.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/lifecycle.h"
#include "cmd/oci/pod.h"
#include "cmd/oci/proxy_setup.h"
#include "cmd/oci/report.h"
#include "cmd/oci/request.h"
#include "cmd/oci/sandbox.h"
#include "cmd/oci/staging.h"
#include "cmd/oci/tuning.h"
#include "host/cgroup/container.h"
#include "host/file.h"
#include "host/snapshot/file.h"

enum { OOM_SCORE_MAX = 1000, OOM_SCORE_STUB_LEAD = 250 };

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
	proxy_setup_begin(c);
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
	proxy_setup_finish(c);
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
