/* The life of a sentry, seen from outside. The launcher runs its own copy of the kernel's event loop, so
 * a service can use watches and timers. */
#include "host/launcher/launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "boot/boot.h"
#include "cmd/fatal.h"
#include "host/launcher/backlog.h"
#include "host/launcher/granted_file.h"
#include "host/launcher/job.h"
#include "host/launcher/services.h"
#include "host/launcher/streams.h"
#include "host/network/egress.h"
#include "host/network/publish.h"
#include "host/path.h"
#include "host/protection/helper.h"
#include "hostfilter/allowlist.h"

#define HALT_GRACE_NS NS_PER_SEC
#define SAVE_GRACE_NS (300 * NS_PER_SEC)

unsigned sandbox_features(const struct sandbox *sandbox)
{
	unsigned features = sandbox->platform && !strcmp(sandbox->platform, "ptrace") ? FOR_PTRACE : 0;
	if (sandbox->engine)
		features |= FOR_ENGINE | FOR_OWNERS | FOR_NETWORK |
			    (sandbox->engine->host_socket_count ? FOR_HOST_SOCKETS : 0);
	for (size_t i = 0; i < sandbox->layout.count; i++)
		if (sandbox->layout.parts[i].entry.kind == VIEW_RW)
			features |= FOR_WRITES;
	if (sandbox->layout.count && sandbox->layout.parts->entry.sets_owners)
		features |= FOR_OWNERS;
	if (sandbox->network.policy.count || sandbox->network.published_count || sandbox->netns)
		features |= FOR_NETWORK;
	return features;
}

int launcher_announce(struct launcher *l, const struct message *event)
{
	return message_send(l->events, event, MSG_DONTWAIT);
}

/* The sentry gets a moment to say what became of the guest's files, and longer to save them. */
static void on_timeout(struct timer *timer)
{
	struct launcher *l = container_of(timer, struct launcher, timeout);
	l->finished = l->timed_out;
	l->timed_out = true;
	launcher_announce(l, &(struct message){ .type = MESSAGE_HALT });
	bool has_work = l->sandbox->session || sandbox_features(l->sandbox) & FOR_WRITES;
	timer_start(timer, deadline_after(has_work ? SAVE_GRACE_NS : HALT_GRACE_NS));
}

static void on_request(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct launcher, requests);
	struct message request;
	int err = message_receive(watch->fd, &request, MSG_DONTWAIT);
	if (!err)
		err = services_answer(l, &request);
	if (err && err != -EAGAIN)
		l->finished = true;
	watch_arm(watch, POLLIN);
}

/* Whether root has granted something that lies in, or under, another user's directory or a closed one. */
static bool needs_any_owner(const struct layout *layout)
{
	if (geteuid())
		return false;
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		if (part->entry.keeps_owners)
			return true;
		if (!part->source || part->entry.kind == VIEW_SYSTEM)
			continue;
		struct stat status;
		for (const char *path = part->source; path[1]; path = path_parent(path))
			if (!stat(path, &status) && (status.st_uid || !(status.st_mode & S_IRWXU)))
				return true;
	}
	return false;
}

static void make_socket_pair(int pair[2])
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		fatal("cannot make a socket: %m; raise ulimit -n");
}

/* It starts while the sentry does, which has the other end of its socket by now. */
static void start_guard_helper(struct launcher *l, const int pair[2])
{
	close(pair[1]);
	l->guard_helper = guard_helper_start(&l->sandbox->layout, l->sandbox->quiet, pair[0]);
	if (l->guard_helper < 0)
		fatal("cannot start the guard helper: %m; raise ulimit -u");
}

static int start_sentry(struct launcher *l, struct jail *jail)
{
	int requests[2], events[2], guard[2] = { -1, -1 };
	make_socket_pair(requests);
	make_socket_pair(events);
	if (guard_helper_is_needed(&l->sandbox->layout))
		make_socket_pair(guard);
	if (limit_monitor_prepare(l))
		exit_on_error();
	l->sentry = jail_fork(jail);
	if (!l->sentry) {
		if (limit_monitor_enter(l))
			exit_on_error();
		terminal_hand_over(l->terminal, l->sandbox->process.stdio);
		boot(l->sandbox, jail, requests[1], events[1], guard[1]);
	}
	limit_monitor_forked(l);
	close(requests[1]);
	close(events[1]);
	if (guard[0] >= 0)
		start_guard_helper(l, guard);
	l->requests = (struct watch){ .fd = requests[0], .ready = on_request };
	l->events = events[0];
	return MIN(l->sentry, 0);
}

/* Returns the sentry's wait status. If it died first, its stubs have become this process's children. */
static int reap(pid_t sentry, struct rusage *usage)
{
	int status = 0;
	kill(sentry, SIGKILL);
	kill(-sentry, SIGKILL);
	host_wait4(sentry, &status, 0, usage);
	while (host_wait4(-sentry, NULL, __WALL, NULL) > 0)
		continue;
	return status;
}

static void serve(struct launcher *l)
{
	watch_arm(&l->requests, POLLIN);
	if (egress_start(l))
		exit_on_error();
	if (l->sandbox->timeout_ns)
		timer_start(&l->timeout, deadline_after(l->sandbox->timeout_ns));
	relay_start(l);
	while (!l->finished)
		loop_turn();
	relay_finish(l);
	int sentry_status = reap(l->sentry, &l->monitor.sentry_usage);
	helper_reap(&l->probe.process);
	egress_stop(l);
	publish_stop(l);
	backlog_clear(l);
	if (l->timed_out)
		l->outcome.kind = OUTCOME_TIMED_OUT;
	else if (l->outcome.kind == OUTCOME_SENTRY_DIED)
		l->outcome.wait_status = sentry_status;
}

static struct outcome run_in_tier(const struct sandbox *sandbox, enum jail_tier tier, int signals,
				  struct terminal *terminal)
{
	struct launcher l = {
		.sandbox = sandbox,
		.signals = { .fd = signals, .ready = relay_signals },
		.timeout.fire = on_timeout,
		.terminal = terminal,
		.outcome.tier = tier,
	};
	struct jail jail = { tier, .for_any_owner = sandbox->engine || needs_any_owner(&sandbox->layout),
			     .sets_owners = sandbox_features(sandbox) & FOR_OWNERS,
			     .keeps_setid = sandbox->engine };
	granted_files_start(&l);
	int err = start_sentry(&l, &jail);
	if (err) {
		l.outcome.kind = OUTCOME_FAILED;
		l.outcome.failure = (struct message_failure){ FAILED_JAIL, .error = -err };
		strcpy(l.outcome.failure.what, tier == JAIL_NAMESPACES ? "make a user namespace" : "fork");
	} else {
		serve(&l);
	}
	if (l.guard_helper)
		host_wait4(l.guard_helper, NULL, 0, NULL);
	limit_monitor_finish(&l);
	timer_stop(&l.timeout);
	watch_cancel(&l.signals);
	watch_cancel(&l.requests);
	close(l.requests.fd);
	close(l.events);
	granted_files_stop(&l);
	free(l.stub_pids);
	return l.outcome;
}

void launcher_lock_down(struct launcher *l)
{
	streams_release();
	if (l->sandbox->engine)
		l->sandbox->engine->started(l->sandbox->engine, l);
	watch_arm(&l->signals, POLLIN); /* until now they have waited, in case another tier had to be tried */
	int err = allowlist_enforce(ROLE_LAUNCHER, sandbox_features(l->sandbox));
	if (err)
		fatal("cannot apply the launcher's allowlist: %s", strerror(-err));
	l->locked_down = true;
	publish_resume(l);
}

struct outcome launcher_run(struct sandbox *sandbox)
{
	limits_complete(&sandbox->limits, !sandbox->engine);
	prctl(PR_SET_CHILD_SUBREAPER, 1L);
	int signals = relay_open();
	struct outcome outcome = { 0 };
	struct terminal terminal;
	terminal_open(&terminal, sandbox->process.stdio);
	for (enum jail_tier tier = 0; tier <= JAIL_NONE; tier++) {
		if (!(sandbox->jail_tiers & 1U << tier))
			continue;
		outcome = run_in_tier(sandbox, tier, signals, &terminal);
		if (outcome.kind != OUTCOME_FAILED || outcome.failure.stage != FAILED_JAIL)
			break;
	}
	terminal_restore(&terminal);
	return outcome;
}
