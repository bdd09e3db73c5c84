/* A container, described as if sentry-run had run it. */
#include "cmd/oci/report.h"

#include "cmd/oci/log.h"
#include "host/cgroup/container.h"
#include "host/client/client.h"
#include "host/report/container.h"

struct oci_report {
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
	const struct container_config *container = &b->container;
	struct sandbox sandbox = {
		.process = b->process,
		.limits = { .memory_bytes = MAX(b->limits.memory_bytes, 0),
			    .pids = MAX(b->limits.tasks, 0),
			    .cpu_quota_us = MAX(b->limits.cpu_quota_us, 0) },
	};
	for (const struct view_entry *entry = container->entries;
	     entry < container->entries + container->entry_count; entry++)
		*APPEND(sandbox.layout.parts, sandbox.layout.count) =
			(struct layout_part){ *entry, source_of(b, entry) };
	return sandbox;
}

struct oci_report *oci_report_open(const char *directory, const struct record *r, const struct bundle *b)
{
	if (!directory)
		return NULL;
	if (*directory != '/' || access(directory, W_OK))
		fatal("--report-dir \"%s\" is not the absolute path of a writable directory", directory);
	struct oci_report *d = must_have(malloc(sizeof *d));
	*d = (struct oci_report){ container_report_open(text_of("%s/%s", directory, r->id), sandbox_of(b)),
				  container_cgroup_from_root(r->cgroup), monotonic_now() };
	exit_on_error();
	return d;
}

void oci_report_hand_over(const struct oci_report *d, int connection)
{
	if (!d)
		return;
	struct message request = { MESSAGE_RECORD, .has_fd = true, .fd = container_report_memory(d->report) };
	client_call(connection, request, "record the container");
	exit_on_error();
}

void oci_report_write(struct oci_report *d, int wait_status, int exit_status)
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
