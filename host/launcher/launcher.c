/* Starts a sentry in the strongest jail that works, runs the event loop that serves it, and cleans up after
 * it. */
#include "host/launcher/launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "host/error.h"
#include "host/launcher/backlog.h"
#include "host/launcher/control.h"
#include "host/launcher/granted_file.h"
#include "host/launcher/jail_plan.h"
#include "host/launcher/job.h"
#include "host/launcher/services.h"
#include "host/launcher/streams.h"
#include "host/network/egress.h"
#include "host/network/publish.h"
#include "host/protection/helper.h"
#include "hostfilter/allowlist.h"

#define HALT_GRACE_NS NS_PER_SEC
#define SAVE_GRACE_NS (300 * NS_PER_SEC)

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

void launcher_halt(struct launcher *l)
{
	if (l->timed_out)
		return;
	l->halt_asked = true;
	kill(-l->sentry, SIGCONT); /* somebody may have stopped them */
	if (l->guard_helper > 0)
		kill(l->guard_helper, SIGCONT);
	on_timeout(&l->timeout);
}

/* Returns whether there may be more. */
static bool take_request(struct launcher *l)
{
	struct message request;
	int err = message_receive(l->requests.fd, &request, MSG_DONTWAIT);
	if (!err)
		err = services_answer(l, &request);
	if (err && err != -EAGAIN)
		l->finished = true;
	return !err;
}

static void on_request(struct watch *watch, uint32_t events)
{
	take_request(container_of(watch, struct launcher, requests));
	watch_arm(watch, POLLIN);
}

void launcher_catch_up(struct launcher *l)
{
	enum { REQUESTS_MAX = 64 };
	for (int left = REQUESTS_MAX; left && !l->finished && take_request(l); left--)
		continue;
}

/* The sockets between the sentry and trusted code. The sentry gets the second end of each. */
enum { REQUESTS, EVENTS, GUARD, CLIENT, SOCKET_COUNT };

static int make_sockets(const struct sandbox *sandbox, int pairs[SOCKET_COUNT][2])
{
	const bool wanted[SOCKET_COUNT] = { true, true, guard_helper_is_needed(&sandbox->layout),
					    !sandbox->engine };
	memset(pairs, -1, SOCKET_COUNT * sizeof *pairs);
	for (int i = 0; i < SOCKET_COUNT; i++)
		if (wanted[i] && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pairs[i]))
			return error_set("cannot make a socket: %m; raise ulimit -n");
	return 0;
}

static void note_refused_fork(struct launcher *l, int err)
{
	const char *what = l->outcome.tier == JAIL_NAMESPACES ? "make a user namespace" : "fork";
	l->outcome.kind = OUTCOME_FAILED;
	l->outcome.failure = message_of_failure(FAILED_JAIL, err, what).failure;
}

static _Noreturn void become_sentry(const struct launcher *l, sentry_main *sentry, struct sentry_start *start)
{
	if (limit_monitor_enter(l))
		say("%s", error_take());
	else
		sentry(start);
	_exit(EXIT_OWN_ERROR);
}

/* Returns whether there is a sentry. */
static bool start_sentry(struct launcher *l, sentry_main *sentry)
{
	const struct sandbox *sandbox = l->sandbox;
	int pairs[SOCKET_COUNT][2];
	if (make_sockets(sandbox, pairs))
		return false;
	l->requests = (struct watch){ pairs[REQUESTS][0], on_request };
	l->events = pairs[EVENTS][0];
	l->connection.fd = pairs[CLIENT][0];
	struct sentry_start start = { sandbox,
				      jail_plan(sandbox, l->outcome.tier),
				      pairs[REQUESTS][1],
				      pairs[EVENTS][1],
				      pairs[GUARD][1],
				      pairs[CLIENT][1],
				      limit_monitor_first_interval(&sandbox->limits) };
	if (limit_monitor_prepare(l))
		return false;
	l->sentry = jail_fork(&start.jail);
	if (!l->sentry)
		become_sentry(l, sentry, &start);
	l->outranks_sentry = !start.jail.caller_uid && !start.jail.for_any_owner;
	limit_monitor_forked(l);
	for (int i = 0; i < SOCKET_COUNT; i++)
		close(pairs[i][1]);
	if (l->sentry < 0) {
		close(pairs[GUARD][0]);
		note_refused_fork(l, l->sentry);
		return false;
	}
	/* It starts while the sentry does. */
	if (pairs[GUARD][0] >= 0)
		l->guard_helper = guard_helper_start(&sandbox->layout, sandbox->quiet, pairs[GUARD][0]);
	if (l->guard_helper < 0)
		error_set("cannot start the guard helper: %m; raise ulimit -u");
	return true;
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
	egress_start(l);
	if (l->sandbox->timeout_ns)
		timer_start(&l->timeout, deadline_after(l->sandbox->timeout_ns));
	struct box_hooks *box = l->sandbox->box;
	if (box)
		box->start(box, l);
	else if (!l->sandbox->engine && !error_status())
		job_start(l);
	while (!l->finished && !error_status())
		loop_run_once();
	if (box)
		box->finish(box);
	job_finish(l);
	watch_cancel(&l->control);
	int sentry_status = reap(l->sentry, &l->monitor.sentry_usage);
	helper_reap(&l->job.probe.process);
	egress_stop(l);
	publish_stop(l);
	shared_sockets_stop(l);
	backlog_clear(l);
	if (l->timed_out && !l->halt_asked)
		l->outcome.kind = OUTCOME_TIMED_OUT;
	else if (l->outcome.kind == OUTCOME_SENTRY_DIED)
		l->outcome.wait_status = sentry_status;
}

static struct outcome run_in_tier(struct sandbox *sandbox, sentry_main *sentry, enum jail_tier tier,
				  int signals, struct terminal *terminal)
{
	struct launcher l = {
		.sandbox = sandbox,
		.requests.fd = -1,
		.events = -1,
		.connection.fd = -1,
		.job = { .signals = { .fd = signals, .ready = job_pass_signals }, .terminal = terminal },
		.timeout.fire = on_timeout,
		.outcome.tier = tier,
	};
	granted_files_start(&l);
	if (start_sentry(&l, sentry))
		serve(&l);
	if (l.guard_helper > 0)
		host_wait4(l.guard_helper, NULL, 0, NULL);
	limit_monitor_finish(&l);
	timer_stop(&l.timeout);
	watch_cancel(&l.job.signals);
	watch_cancel(&l.requests);
	close(l.requests.fd);
	close(l.events);
	close(l.connection.fd);
	granted_files_stop(&l);
	free(l.stub_pids);
	return l.outcome;
}

void launcher_lock_down(struct launcher *l)
{
	l->locked_down = true;
	if (streams_release(&l->sandbox->process))
		return;
	if (l->sandbox->engine)
		control_start(l);
	else /* until now signals have waited, in case another tier had to be tried */
		watch_arm(&l->job.signals, POLLIN);
	errno = -allowlist_enforce(l->sandbox->box ? ROLE_BOX : ROLE_LAUNCHER, sandbox_features(l->sandbox));
	if (errno)
		error_set("cannot apply the launcher's allowlist: %m");
	else
		publish_resume(l);
}

/* Linux counts all the descriptors that a user has in flight against the limit of whichever process sends
 * one. */
static void raise_fd_limit(void)
{
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

int launcher_run(struct sandbox *sandbox, sentry_main *sentry, struct outcome *outcome)
{
	limits_complete(&sandbox->limits, !sandbox->engine);
	raise_fd_limit();
	prctl(PR_SET_CHILD_SUBREAPER, 1L);
	struct terminal terminal;
	int signals = job_catch_signals();
	if (signals < 0 || terminal_open(&terminal, sandbox->process.stdio))
		return -1;
	for (enum jail_tier tier = 0; tier <= JAIL_NONE && !error_status(); tier++) {
		if (!(sandbox->jail_tiers & 1U << tier))
			continue;
		*outcome = run_in_tier(sandbox, sentry, tier, signals, &terminal);
		if (outcome->kind != OUTCOME_FAILED || outcome->failure.stage != FAILED_JAIL)
			break;
	}
	terminal_restore(&terminal);
	return error_status();
}
