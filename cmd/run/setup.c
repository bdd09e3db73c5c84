/* Turns the options into a sandbox, and finishes its changes and reports afterwards. */
#include "cmd/run/setup.h"

#include <signal.h>
#include <sys/stat.h>

#include "cmd/fatal.h"
#include "cmd/run/ending.h"
#include "cmd/run/report.h"
#include "cmd/run/snapshots.h"
#include "host/changes/session.h"
#include "host/config/defaults.h"
#include "host/config/grant_rules.h"
#include "host/config/platform.h"
#include "host/image/protection.h"
#include "host/launcher/disk.h"
#include "host/network/netns.h"
#include "host/network/publish.h"
#include "host/protection/pin.h"
#include "host/protection/writable.h"
#include "host/report/output.h"

static const char *choose_platform(bool quiet)
{
	const char *reason, *name = platform_choose(&reason);
	if (!quiet && strcmp(name, "seccomp") != 0)
		say("using the slower %s platform, because %s", name, reason);
	return name;
}

struct plan setup_plan(struct options *o, struct sandbox *sandbox)
{
	if (o->changes.run && o->action == DO_RUN) {
		sandbox->session = session_open(o->changes.run);
		exit_on_error();
		*APPEND(o->grants, o->grant_count) = (struct grant_option){ VIEW_HIDE, o->changes.run };
	}
	if (o->action == DO_RUN)
		snapshots_open(o, sandbox);
	struct scan scan = writable_scan(o);
	struct plan plan = plan_make(o);
	exit_on_error();
	sandbox->layout = plan.layout;
	writable_guard(sandbox, &scan, o->unprotected);
	layout_drop_redundant_grants(&sandbox->layout, scan.marks);
	layout_add_sqlite_companions(&sandbox->layout, sandbox->session);
	plan.layout = sandbox->layout;
	sandbox->platform = o->platform ?: choose_platform(o->quiet);
	sandbox->network = o->network;
	sandbox->host_sockets = o->host_sockets.list;
	sandbox->host_socket_count = o->host_sockets.count;
	sandbox->quiet = o->quiet;
	return plan;
}

static int open_trace(const struct options *o)
{
	if (!o->trace)
		return -1;
	if (o->trace_path)
		return output_open("--trace", o->trace_path, O_WRONLY | O_TRUNC).fd;
	int fd = dup(STDERR_FILENO);
	if (fd < 0)
		fatal("cannot write the trace to stderr: %m; name a file, as in --trace=FILE");
	return fd;
}

/* What a native command would inherit from this process. */
static void inherit(struct process_spec *process)
{
	process->umask = umask(0);
	umask(process->umask);
	const int resources[] = { RLIMIT_NOFILE, RLIMIT_STACK };
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		struct rlimit limit;
		if (!getrlimit(resources[i], &limit))
			process->soft_limits[resources[i]] = limit.rlim_cur;
	}
	for (int signo = 1; signo < NSIG; signo++) {
		struct sigaction action;
		if (!sigaction(signo, NULL, &action) && action.sa_handler == SIG_IGN)
			process->ignored_signals |= 1ULL << (signo - 1);
	}
}

static void describe_process(struct options *o, const struct plan *plan, struct sandbox *sandbox)
{
	struct process_spec *process = &sandbox->process;
	environment_complete(&o->environment, plan->home);
	tools_extend_path(&o->tools, &o->environment);
	http_prepare(o, sandbox);
	exit_on_error();
	process->envp = (const char **)o->environment.variables;
	process->cwd = plan->workdir;
	process->uid = o->user.uid;
	process->gid = o->user.gid;
	process->groups = o->user.groups;
	process->group_count = o->user.group_count;
	inherit(process);
}

static void take_network(struct sandbox *sandbox, const char *path)
{
	const struct netns *netns = netns_take_over(path);
	exit_on_error();
	sandbox->wire = &netns->config;
	sandbox->packets = netns->packets;
}

void setup_open(struct options *o, const struct plan *plan, struct sandbox *sandbox)
{
	describe_process(o, plan, sandbox);
	sandbox->container.hostname = GUEST_HOSTNAME;
	sandbox->jail_tiers = o->jail_tiers;
	sandbox->timeout_ns = o->timeout_ns;
	sandbox->limits = o->limits;
	sandbox->disk_directory = disk_directory_open(&o->disk_dir);
	sandbox->limits.has_disk = sandbox->disk_directory >= 0;
	sandbox->trace_fd = open_trace(o);
	exit_on_error();
	report_begin(&o->reports, sandbox);
	for (size_t i = 0; i < o->own_files.count; i++)
		sandbox_pin(sandbox, o->own_files.list[i]);
	image_store_protect(sandbox);
	if (sandbox->session)
		session_begin(sandbox->session, sandbox);
	exit_on_error();
	publish_listen(&sandbox->network);
	exit_on_error();
	if (o->netns)
		take_network(sandbox, o->netns);
}

int setup_finish(const struct options *o, const struct plan *plan, const struct sandbox *sandbox,
		 struct outcome *outcome)
{
	int status = snapshots_finish(sandbox, outcome, ending_explain(o, plan, outcome));
	if (sandbox->session && !session_end(sandbox->session, outcome)) {
		outcome->kind = OUTCOME_FAILED;
		status = EXIT_OWN_ERROR;
	}
	return report_end(outcome, status);
}
