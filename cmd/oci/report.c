/* A container, described as if sentry-run had run it. */
#include "cmd/oci/report.h"

#include "cmd/oci/log.h"
#include "host/cgroup/container.h"
#include "host/report/container.h"

struct dossier {
	struct container_report *report;
	const struct cgroup *cgroup;
	uint64_t started_ns;
};

static const char *source_of(const struct bundle *b, const struct view_entry *entry)
{
	for (size_t i = 0; i < b->sources.count && entry->host_name; i++)
		if (!strcmp(b->sources.list[i].name, entry->host_name))
			return b->sources.list[i].path;
	return NULL;
}

static struct sandbox sandbox_of(const struct bundle *b)
{
	const struct container_plan *plan = &b->parcel.container;
	struct sandbox sandbox = {
		.process = b->parcel.process,
		.limits = { .memory_bytes = MAX(plan->limits[GUEST_MEMORY_BYTES], 0),
			    .pids = MAX(plan->limits[GUEST_TASKS], 0),
			    .cpu_quota_us = MAX(plan->limits[GUEST_CPU_QUOTA_US], 0) },
	};
	for (const struct view_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
	     entry++)
		*APPEND(sandbox.layout.parts, sandbox.layout.count) =
			(struct layout_part){ *entry, source_of(b, entry) };
	return sandbox;
}

struct dossier *dossier_open(const char *directory, const struct record *r, const struct bundle *b)
{
	if (!directory)
		return NULL;
	if (*directory != '/' || access(directory, W_OK))
		fatal("--report-dir \"%s\" is not the absolute path of a writable directory", directory);
	struct dossier *d = must_have(malloc(sizeof *d));
	*d = (struct dossier){ container_report_open(text_of("%s/%s", directory, r->id), sandbox_of(b)),
			       container_cgroup_from_root(r->cgroup), monotonic_now() };
	return d;
}

void dossier_hand_over(const struct dossier *d, int connection)
{
	if (d)
		packet_send(connection,
			    &(struct packet){ ORDER_RECORD, .fds = { container_report_memory(d->report) },
					      .fd_count = 1 },
			    0);
}

void dossier_write(struct dossier *d, int wait_status, int exit_status)
{
	if (!d)
		return;
	struct cgroup_figures used = cgroup_figures(d->cgroup);
	const struct outcome outcome = {
		wait_status < 0 ? OUTCOME_FAILED : OUTCOME_ENDED,
		wait_status,
		.tier = JAIL_NAMESPACES,
		.used = { monotonic_now() - d->started_ns, used.cpu_ns, used.memory_peak_bytes,
			  used.oom_kills ? 1U << LIMIT_MEMORY : 0, .by_cgroup = { true, true } },
	};
	container_report_write(d->report, &outcome, exit_status);
}
