/* The sentry's main: enter the jail, make the kernel, lock down, and only then look at the guest. */
#include "boot/boot.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/launcher.h"
#include "boot/confine.h"
#include "fs/host/untrusted.h"
#include "fs/refusals.h"
#include "fs/vfs.h"
#include "host/changes/session.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"
#include "net/broker/broker.h"
#include "net/link/packet_socket.h"
#include "net/tcp/wire/wire.h"
#include "platform/platform.h"
#include "sentry/job.h"
#include "syscalls/recorder.h"
#include "syscalls/trace.h"

/* Time for the rest of a stopped command's group to put the terminal in order. */
#define STOP_GRACE_NS (20 * NS_PER_MS)
#define FLUSH_STALL_NS (5 * NS_PER_SEC)
#define FLUSH_AFTER_HALT_NS (500 * NS_PER_MS)

struct run {
	struct launcher_listener halt;
	struct job job;
	struct timer stop_grace;
	int stop_signal;
	bool over;
	uint64_t flush_end_ns;
	struct message last_word;
};

static struct message failure(enum failure_stage stage, int err, const char *what, size_t entry)
{
	struct message m = { .type = MESSAGE_FAILED, .failure = { stage, entry, abs(err) } };
	snprintf(m.failure.what, sizeof m.failure.what, "%s", what);
	return m;
}

static _Noreturn void leave(struct message last_word)
{
	launcher_tell(&last_word);
	_exit(0);
}

/* The linker sends every assert() here, because libc's report would die of the allowlist. */
_Noreturn void assertion_failed(const char *condition, const char *file, unsigned line,
				const char *function) __asm__("__wrap___assert_fail");

void assertion_failed(const char *condition, const char *file, unsigned line, const char *function)
{
	struct message m = failure(FAILED_ASSERTION, 0, "", 0);
	snprintf(m.failure.what, sizeof m.failure.what, "%s:%u: %s", file, line, condition);
	if (!core.launcher)
		fatal("internal error at %s", m.failure.what);
	leave(m);
}

static void finish(struct run *run, struct message last_word)
{
	if (!run->over)
		run->last_word = last_word;
	run->over = true;
	loop_wake();
}

static void on_failed(void *run, bool in_cwd, int err)
{
	finish(run, failure(in_cwd ? FAILED_CWD : FAILED_EXEC, err, "start the command", 0));
}

static void on_exited(void *run, int wait_status)
{
	finish(run, (struct message){ .type = MESSAGE_ENDED, .ended.wait_status = wait_status });
}

static void on_stop_grace(struct timer *timer)
{
	struct run *run = container_of(timer, struct run, stop_grace);
	launcher_tell(&(struct message){ .type = MESSAGE_STOPPED, .signal.number = run->stop_signal });
}

static void on_stopped(void *context, int wait_status)
{
	struct run *run = context;
	run->stop_signal = WSTOPSIG(wait_status);
	if (WIFSTOPPED(wait_status))
		timer_start(&run->stop_grace, deadline_after(STOP_GRACE_NS));
	else
		timer_stop(&run->stop_grace);
}

static void on_halt(struct launcher_listener *listener, struct message *event)
{
	struct run *run = container_of(listener, struct run, halt);
	run->flush_end_ns = deadline_after(FLUSH_AFTER_HALT_NS);
	on_exited(run, SIGKILL);
}

static struct kernel_config configure(const struct sandbox *sandbox, const struct inheritance *kept)
{
	cpu_set_t cpus;
	if (sched_getaffinity(0, sizeof cpus, &cpus)) /* the host has more than a set holds */
		memset(&cpus, 0xff, sizeof cpus);
	struct kernel_config config = {
		.platform = sandbox->platform ?: "seccomp",
		.dispatch = syscall_dispatch,
		.observer = kept->trace >= 0 ? &tracer : NULL,
		.trace_fd = kept->trace,
		.cpus = cpus,
		.host_fd_limit = kept->fd_limit,
	};
	limits_configure(&sandbox->limits, &config);
	if (sandbox->record)
		recorder_attach(&config);
	return config;
}

static bool implicit_grant_written(const struct kernel *k, const struct layout *layout,
				   const struct view *view)
{
	for (size_t i = 0; i < view->count; i++)
		if (layout->parts[i].implicit && vfs_view_written(k->vfs, &view->entries[i]))
			return true;
	return false;
}

static void ignore_timer(struct timer *timer)
{
}

/* An event may bring *end_ns forward meanwhile. */
static void flush_network(struct kernel *k, const struct broker *broker, struct wire *wire,
			  const uint64_t *end_ns)
{
	struct timer patience = { .fire = ignore_timer };
	uint64_t stall_ns = 0;
	for (size_t least = SIZE_MAX, unsent; (unsent = wire ? tcp_wire_unsent(wire) : broker_unsent(broker));
	     kernel_turn(k)) {
		if (unsent < least)
			stall_ns = deadline_after(FLUSH_STALL_NS);
		if (monotonic_now() >= MIN(stall_ns, *end_ns))
			break;
		timer_start(&patience, MIN(stall_ns, *end_ns));
		least = MIN(least, unsent);
	}
	timer_stop(&patience);
	if (wire)
		tcp_wire_halt(wire);
}

void boot_flush_network(struct kernel *k, const struct broker *broker, struct wire *wire)
{
	flush_network(k, broker, wire, &(uint64_t){ FOREVER });
}

static struct message layer_failure(const char *verb, const struct layer *layer, int err)
{
	struct message m = failure(FAILED_KERNEL, err, "", 0);
	snprintf(m.failure.what, sizeof m.failure.what, "%s the changes, at \"%.200s\"", verb, layer->path);
	return m;
}

static struct message run_guest(struct kernel *k, const struct sandbox *sandbox, struct view view,
				struct wire *wire)
{
	struct container *container;
	const struct view_entry *culprit = NULL;
	uint64_t task_limit = sandbox->limits.pids + 1; /* process 1 is ours */
	int err = container_new(k, &(struct container_spec){ view, sandbox->hostname, task_limit },
				&container, &culprit);
	if (err && culprit)
		return failure(FAILED_GRANT, err, "mount a grant", culprit - view.entries);
	if (err)
		return failure(FAILED_KERNEL, err, "make a container", 0);
	struct net_ns *net = container->init->ns.net;
	err = wire ? packet_socket_start(wire, net, &sandbox->netns->config)
		   : broker_start(net, &sandbox->network.policy, sandbox->network.published_count);
	if (err)
		return failure(FAILED_KERNEL, err, "make the network", 0);

	if (!k->config.observer)
		refusals_open(k->vfs, platform_info(k->platform)->refusals);
	container->record = sandbox->record;
	struct layer layer = { 0 };
	if (sandbox->session && (err = session_load(&layer, container, &view)))
		return layer_failure("restore", &layer, err);

	struct run run = { .halt = { MESSAGE_HALT, on_halt }, .flush_end_ns = FOREVER };
	struct process_spec process = sandbox->process;
	process.failed = on_failed;
	process.exited = on_exited;
	process.stopped = on_stopped;
	run.stop_grace.fire = on_stop_grace;
	process.context = &run;
	struct pid *command;
	vfs_set_guest_running(k->vfs, true);
	err = container_start(container, &process, &command);
	if (err)
		return failure(FAILED_KERNEL, err, "start a process", 0);
	job_start(&run.job, container, command);
	launcher_listen(&run.halt);
	watchdog_start(&k->watchdog, limit_monitor_first_interval(&sandbox->limits));
	while (!run.over)
		kernel_turn(k);
	flush_network(k, net->broker, wire, &run.flush_end_ns);
	if (run.last_word.type == MESSAGE_ENDED) {
		run.last_word.ended.discarded_writes = implicit_grant_written(k, &sandbox->layout, &view);
		run.last_word.ended.git_failed = container->git_failed;
		run.last_word.ended.unanswered_port = net->broker ? net->broker->unanswered_port : 0;
	}
	kernel_halt(k);
	vfs_set_guest_running(k->vfs, false);
	vfs_lift_limits(k->vfs);
	untrusted_settle_all(k->vfs);
	if (sandbox->session && run.last_word.type == MESSAGE_ENDED && (err = layer_save(&layer)))
		leave(layer_failure("save", &layer, err));
	if (layer.incomplete)
		run.last_word.ended.layer_incomplete = true;
	leave(run.last_word);
}

void boot(const struct sandbox *sandbox, struct jail *jail, int requests, int events, int guard_helper)
{
	struct inheritance kept = { requests,
				    events,
				    guard_helper,
				    sandbox->trace_fd,
				    sandbox->netns ? sandbox->netns->packets : -1,
				    sandbox->process.passed,
				    sandbox->process.passed_count };
	/* The launcher's watches and timers are not the kernel's. */
	loop = (struct loop){ 0 };
	int err = confine_process(&kept);
	if (launcher_connect(kept.requests, kept.events))
		fatal("out of memory");
	if (err)
		leave(failure(FAILED_KERNEL, err, "open a descriptor", 0));

	struct view view;
	size_t culprit;
	err = confine_files(sandbox, jail, &view, &culprit);
	if (err)
		leave(failure(jail->failed_path ? FAILED_GRANT : FAILED_JAIL, err, jail->failed_step,
			      culprit));

	view.helper = kept.guard_helper;
	view.marks = sandbox->marks;
	struct kernel *k;
	const char *why = "start the kernel";
	struct kernel_config config = configure(sandbox, &kept);
	err = kernel_new(&config, &k, &why);
	if (err)
		leave(failure(FAILED_KERNEL, err, why, 0));

	if (sandbox_features(sandbox) & FOR_NETWORK)
		loop_use_ring();
	struct wire *wire = sandbox->netns ? must_have(packet_socket_open(kept.packets, true)) : NULL;

	err = allowlist_enforce(ROLE_SENTRY, sandbox_features(sandbox));
	if (err)
		leave(failure(FAILED_KERNEL, err, "apply the seccomp allowlist", 0));
	err = launcher_tell(&(struct message){ .type = MESSAGE_LOCKED_DOWN });
	if (err) /* or the launcher would go on trusting this process */
		leave(failure(FAILED_KERNEL, err, "tell the launcher to lock down", 0));
	if (!sandbox->engine)
		leave(run_guest(k, sandbox, view, wire));
	sandbox->engine->run(sandbox->engine, k, &view);
	kernel_halt(k);
	leave((struct message){ .type = MESSAGE_ENDED });
}
