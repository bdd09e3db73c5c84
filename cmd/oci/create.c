/* `create` and `run`. */
#include <sched.h>
#include <sys/wait.h>

#include "cmd/oci/commands.h"
#include "cmd/oci/console.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/lifecycle.h"
#include "cmd/oci/log.h"
#include "cmd/oci/proxy.h"
#include "cmd/oci/report.h"
#include "cmd/oci/rootfs_view.h"
#include "cmd/oci/sandbox.h"
#include "host/cgroup/container.h"
#include "host/client/client.h"
#include "host/client/staging.h"
#include "host/file.h"
#include "hostfilter/host.h"

enum { OOM_SCORE_MAX = 1000, OOM_SCORE_STUB_LEAD = 250 };

struct creation {
	struct bundle bundle;
	struct record record;
	struct stand_in stand_in;
	struct words host_sockets;
	int control; /* of a new sandbox, or -1 */
	int line;    /* between the creator and the stand-in */
	pid_t creator;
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
	return json_pack("{sO sO* sO*}", "process", field(config, "process"), "hooks", field(config, "hooks"),
			 "annotations", field_object(config, "annotations"));
}

static void claim(const struct arguments *a, struct creation *c)
{
	struct bundle *b = &c->bundle;
	struct record *r = &c->record, founder;
	bool joins = sandbox_find(a->root, b, &founder);
	*r = record_claim(a->root, *a->operands.list);
	r->bundle = b->path;
	r->rootfs = b->sources.list->path;
	if (joins) {
		r->sandbox = founder.id;
		r->sentry = founder.sentry;
	}
	c->creator = getpid();
	on_exit(on_exit_destroy, c);
	r->cgroup = container_cgroup_plan(b->config, r->id, a->systemd_cgroup);
	exit_on_error();
	r->config = config_to_keep(b->config);
	record_save(r);
	if (!joins && mkdir(record_sandbox_path(r, SHELF_NAME), 0700))
		fatal("cannot keep the state of %s: %m", r->id);
	c->control = joins ? -1 : client_make_control(r);
}

/* The engine puts the container's interface into the namespace that it finds the stand-in in. */
static void enter_network(const char *path)
{
	int ns = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (path ? ns < 0 || setns(ns, CLONE_NEWNET) : unshare(CLONE_NEWNET))
		fatal("cannot enter %s: %m", path ?: "a new network namespace");
	close(ns);
}

static _Noreturn void be_stand_in(struct creation *c)
{
	/* Until it is on record, `delete` could not stop it from making cgroups. */
	struct packet word;
	if (packet_receive(c->line, &word, 0))
		_exit(EXIT_FAILURE);
	container_cgroup_enter(c->record.cgroup);
	exit_on_error();
	enter_network(c->bundle.namespace_paths[SHARED_NET]);
	stand_in_settle(&c->stand_in);
	if (c->control >= 0)
		c->stand_in.launcher = sandbox_start(&c->record, c->host_sockets, c->control, c->line,
						     c->stand_in.connection);
	else
		packet_send(c->line, &(struct packet){ ANSWER_DONE, .value = c->record.sentry.pid }, 0);
	close(c->control);
	/* If the creator dies, all of this goes with it. */
	if (c->stand_in.launcher < 0 || packet_receive(c->line, &word, 0))
		_exit(EXIT_FAILURE);
	facade_raise(&c->bundle);
	packet_send(c->line, &(struct packet){ ANSWER_DONE }, 0);
	close(c->line);
	stand_in_run(&c->stand_in);
}

static void start_stand_in(struct creation *c)
{
	int line[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line))
		fatal("cannot make a socket: %m");
	c->stand_in.connection = client_connect(&c->record);
	pid_t pid = stand_in_fork();
	c->line = line[!pid];
	close(line[pid != 0]);
	if (!pid)
		be_stand_in(c);
	close(c->control);
	c->record.stand_in = host_process_of(pid);
	record_save(&c->record);

	struct packet ready = client_ask(&c->record, c->line, (struct packet){ ANSWER_DONE });
	int status = 0;
	if (ready.kind == ANSWER_FAILED && ready.detail == STEP_STATUS && waitpid(pid, &status, 0) > 0 &&
	    WIFEXITED(status))
		exit(EXIT_FAILURE); /* it has said why */
	if (ready.kind != ANSWER_DONE)
		fatal("cannot start the sandbox of %s: %s", c->record.id,
		      *ready.text ? ready.text : "it was killed");
	if (c->control >= 0)
		c->record.sentry = host_process_of((pid_t)ready.value);
}

static bool set_oom_score(pid_t pid, int score)
{
	return host_file_write(text_of("/proc/%d/oom_score_adj", pid),
			       text_of("%d", MIN(score, OOM_SCORE_MAX)));
}

/* Every stub of the container will descend from its seed. When memory runs out, they are to go before the
 * sentry, which would take all the others with it. */
static void place_stubs(struct creation *c, int64_t jailed_seed)
{
	const struct record *r = &c->record;
	pid_t seed = (pid_t)field_number(client_stubs(r), text_of("%ld", jailed_seed));
	int score = c->bundle.parcel.terms.oom_score_adj;
	if (!seed)
		fatal("cannot create %s: its sandbox has ended", r->id);
	if (!record_is_founder(r))
		container_cgroup_adopt(r->cgroup, seed);
	exit_on_error();
	set_oom_score(r->stand_in.pid, score);
	if (!record_is_founder(r) || set_oom_score(r->sentry.pid, score))
		set_oom_score(seed, score + OOM_SCORE_STUB_LEAD);
}

static void create(const struct arguments *a, struct creation *c, bool detached)
{
	struct record *r = &c->record;
	struct parcel *parcel = &c->bundle.parcel;
	int preserved = console_count_preserved(a);
	c->host_sockets = a->host_sockets;
	bundle_read(a->bundle, &c->bundle);
	claim(a, c);
	parcel->container.shelf = r->id;
	c->stand_in = (struct stand_in){
		.terminal = console_choose_streams(a, field(r->config, "process"), detached,
						   parcel->process.stdio),
		.detached = detached || a->console_socket,
		.process = &parcel->process,
		.dossier = dossier_open(a->report_dir, r, &c->bundle),
	};
	start_stand_in(c);
	const json_t *resources = field_object(c->bundle.config, "linux.resources");
	cgroup_limit(r->cgroup, resources);
	exit_on_error();
	shelf_stock(r, &c->bundle.sources);
	dossier_hand_over(c->stand_in.dossier, c->stand_in.connection);
	client_preserve(r, c->stand_in.connection, preserved);
	place_stubs(c, client_launch(r, c->stand_in.connection, ORDER_CREATE, parcel));
	client_show_cpus(r, resources);
	close(c->stand_in.connection);
	close(c->stand_in.terminal);
	const char *fault = hooks_run(r, "prestart", "creating") ?: hooks_run(r, "createRuntime", "creating");
	if (fault)
		fatal("%s", fault);

	/* The record is whole before the stand-in is told to outlive this process. */
	r->creator = (struct host_process){ 0 };
	record_save(r);
	stand_in_write_pid(a->pid_file, r->stand_in.pid);
	if (client_ask(r, c->line, (struct packet){ ANSWER_DONE }).kind != ANSWER_DONE)
		fatal("cannot create %s: its stand-in has ended", r->id);
	close(c->line);
}

int command_create(const struct arguments *a)
{
	struct creation *c = must_have(calloc(1, sizeof *c));
	create(a, c, true);
	c->keep = true;
	return 0;
}

int command_run(const struct arguments *a)
{
	struct creation *c = must_have(calloc(1, sizeof *c));
	create(a, c, a->detach);
	if (!a->detach)
		stand_in_hold_signals();
	container_begin(&c->record);
	c->keep = a->detach || a->keep;
	return a->detach ? 0 : stand_in_wait(c->record.stand_in.pid);
}
