/* The commands that change a container which exists. */
#include "cmd/oci/lifecycle.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "cmd/oci/bundle.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/link_monitor.h"
#include "cmd/oci/log.h"
#include "host/cgroup/container.h"
#include "host/client/client.h"
#include "host/client/staging.h"

enum { LAST_WORDS_SECONDS = 3 };

static void run_hooks_regardless(const struct record *r, const char *kind, enum status status)
{
	const char *fault = hooks_run(r, kind, status_names[status]);
	if (fault)
		log_warning(fault);
}

void container_begin(const struct record *r)
{
	enum status status = client_status(r);
	if (status != STATUS_CREATED)
		fatal("cannot start %s: it is %s", r->id, status_names[status]);
	if (record_is_founder(r))
		network_hand_over(r);
	const char *fault = hooks_run(r, "startContainer", status_names[status]);
	if (fault) {
		host_process_end(r->stand_in);
		fatal("%s", fault);
	}
	client_order(r, (struct packet){ ORDER_START }, "start");
	run_hooks_regardless(r, "poststart", STATUS_RUNNING);
}

void container_destroy(const struct record *r)
{
	/* The stand-in gets a moment to end as it would after `kill`, and so to write its report. */
	if (!r->creator.pid && host_process_lives(r->stand_in)) {
		client_kill_unheard(r);
		host_process_await(r->stand_in, LAST_WORDS_SECONDS);
	}
	if (!host_process_end(r->stand_in) || (record_is_founder(r) && !host_process_end(r->sentry)))
		fatal("cannot delete %s: its processes do not die", r->id);
	cgroup_remove(r->cgroup);
	exit_on_error();
	shelf_clear(r);
	run_hooks_regardless(r, "poststop", STATUS_STOPPED);
	record_remove(r->root, r->id);
}

int command_start(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	container_begin(&r);
	return 0;
}

int command_delete(const struct arguments *a)
{
	const char *id = *a->operands.list;
	struct record r;
	/* A creator may add to the record for as long as it lives. */
	if (a->force && record_find(a->root, id, &r) && !host_process_end(r.creator))
		fatal("cannot delete %s: the process that is creating it does not die", id);
	if (a->force && !record_find(a->root, id, &r)) {
		record_remove(a->root, id);
		return 0;
	}
	if (!a->force) {
		r = record_load(a->root, id);
		enum status status = client_status(&r);
		if (status != STATUS_STOPPED && status != STATUS_CREATED)
			fatal("cannot delete %s: it is %s; stop it, or add --force", id,
			      status_names[status]);
	}
	container_destroy(&r);
	return 0;
}

static int signal_named(const char *text)
{
	const char *name = strncasecmp(text, "SIG", strlen("SIG")) ? text : text + strlen("SIG");
	int64_t number = isdigit(*text) ? argument_number("the signal", text, false) : -1;
	for (int signo = 1; signo < SIGNAL_FIRST_REALTIME; signo++)
		if (!strcasecmp(sigabbrev_np(signo), name))
			number = signo;
	if (number < 0 || number > SIGNAL_MAX)
		fatal("unknown signal \"%s\"", text);
	return (int)number;
}

int command_kill(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	int signo = signal_named(a->operands.count > 1 ? a->operands.list[1] : "TERM");
	struct packet answer =
		client_ask(&r, client_connect(&r), (struct packet){ ORDER_KILL, a->all, signo });
	bool stopped = answer.detail == STEP_STATUS;
	if (answer.kind == ANSWER_DONE || (stopped && a->all))
		return 0;
	/* A sentry that does not answer cannot save its container. */
	if (stopped || signo != SIGKILL || !host_process_end(r.stand_in))
		fatal("cannot signal %s: %s", r.id, client_explain(&answer, NULL));
	return 0;
}

static int set_paused(const struct arguments *a, bool paused)
{
	struct record r = record_load(a->root, *a->operands.list);
	client_order(&r, (struct packet){ ORDER_PAUSE, .value = paused }, a->command->name);
	return 0;
}

int command_pause(const struct arguments *a)
{
	return set_paused(a, true);
}

int command_resume(const struct arguments *a)
{
	return set_paused(a, false);
}

static json_t *number_from(const char *flag, const char *text, bool sized)
{
	return text ? json_integer(argument_number(flag, text, sized)) : NULL;
}

static json_t *resources_from_flags(const struct arguments *a)
{
	json_t *memory = json_pack("{so* so* so*}", "limit", number_from("--memory", a->memory, true), "swap",
				   number_from("--memory-swap", a->memory_swap, true), "reservation",
				   number_from("--memory-reservation", a->memory_reservation, true));
	json_t *cpu =
		json_pack("{so* so* so* ss* ss*}", "quota", number_from("--cpu-quota", a->cpu_quota, false),
			  "period", number_from("--cpu-period", a->cpu_period, false), "shares",
			  number_from("--cpu-share", a->cpu_share, false), "cpus", a->cpuset_cpus, "mems",
			  a->cpuset_mems);
	return json_pack("{so so s{so*} s{so*}}", "memory", memory, "cpu", cpu, "pids", "limit",
			 number_from("--pids-limit", a->pids_limit, false), "blockIO", "weight",
			 number_from("--blkio-weight", a->blkio_weight, false));
}

int command_update(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	json_t *resources = a->resources ? json_read(a->resources) : resources_from_flags(a);
	if (client_status(&r) == STATUS_STOPPED)
		fatal("cannot update %s: container not running", r.id);
	cgroup_limit(r.cgroup, resources);
	exit_on_error();
	client_show_cpus(&r, resources);
	int64_t limits[GUEST_LIMIT_COUNT];
	resources_for_guest(resources, limits);
	for (int limit = 0; limit < GUEST_LIMIT_COUNT; limit++)
		client_order(&r, (struct packet){ ORDER_LIMIT, limit, limits[limit] }, "update");
	return 0;
}
