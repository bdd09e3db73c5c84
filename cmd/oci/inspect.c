/* The commands that only look: `state`, `list` and `events`. */
#include <stdio.h>
#include <unistd.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/ps.h"
#include "cmd/oci/request.h"
#include "common/clock.h"
#include "host/config/duration.h"

#define OOM_CHECK_NS (100 * NS_PER_MS)

static json_t *state_of(const struct record *r)
{
	enum status status = container_status(r);
	return record_state(r, status_names[status], status != STATUS_STOPPED);
}

int command_state(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	puts(json_page(state_of(&r)));
	return 0;
}

int command_list(const struct arguments *a)
{
	size_t count;
	const struct record *records = records_load_all(a->root, &count);
	json_t *states = json_array();
	bool as_table = !arguments_want_json(a) && !a->quiet;
	if (as_table)
		printf("%-24s %-8s %-9s %-31s %s\n", "ID", "PID", "STATUS", "BUNDLE", "CREATED");
	for (const struct record *r = records; r < records + count; r++) {
		json_t *state = a->quiet ? NULL : state_of(r);
		if (a->quiet)
			puts(r->id);
		else if (as_table)
			printf("%-24s %-8ld %-9s %-31s %s\n", r->id, field_number(state, "pid"),
			       field_string(state, "status"), r->bundle, r->created);
		json_array_append_new(states, state);
	}
	if (!as_table && !a->quiet)
		puts(json_line(states));
	return 0;
}

static json_t *statistics(const struct record *r)
{
	struct cgroup_figures used = cgroup_figures(r->cgroup);
	return json_pack("{s{s{sI}} s{s{sI sI sI}} s{sI}}", "cpu", "usage", "total", used.cpu_ns, "memory",
			 "usage", "usage", used.memory_bytes, "max", used.memory_peak_bytes, "limit",
			 used.memory_limit_bytes, "pids", "current", container_count_tasks(r));
}

static void print_event(const struct record *r, const char *type, json_t *data)
{
	json_t *event = json_pack("{ss ss so*}", "type", type, "id", r->id, "data", data);
	json_dumpf(event, stdout, JSON_COMPACT);
	json_decref(event);
	putchar('\n');
	fflush(stdout);
}

int command_events(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	uint64_t interval_ns;
	if (!duration_parse(a->interval ?: "5s", &interval_ns) || !interval_ns)
		fatal("--interval must be a length of time, such as 5s");
	if (container_status(&r) == STATUS_STOPPED)
		fatal("cannot follow %s: container not running", r.id);
	if (a->stats) {
		print_event(&r, "stats", statistics(&r));
		return 0;
	}
	int64_t kills = cgroup_oom_kills(r.cgroup);
	uint64_t due = deadline_after(interval_ns);
	for (bool lives = true; lives;) {
		usleep(MIN(OOM_CHECK_NS, ns_until(due, monotonic_now())) / NS_PER_US);
		lives = host_process_lives(r.proxy);
		for (int64_t now = cgroup_oom_kills(r.cgroup); kills < now; kills++)
			print_event(&r, "oom", NULL);
		if (lives && monotonic_now() >= due) {
			print_event(&r, "stats", statistics(&r));
			due = deadline_after(interval_ns);
		}
	}
	return 0;
}
