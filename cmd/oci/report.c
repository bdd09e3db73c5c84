/* Writes the report and the seccomp profile of a container, described as if sentry-run had run it. Its sentry
 * may go on running others. */
#include "cmd/oci/report.h"

#include <sys/mman.h>

#include "cmd/oci/log.h"
#include "cmd/oci/request.h"
#include "common/protocol/layer.h"
#include "host/cgroup/container.h"
#include "host/report/document.h"
#include "host/report/log.h"
#include "host/seccomp/seccomp.h"

struct oci_report {
	struct sandbox sandbox;
	struct output document, profile;
	int memory; /* a file in memory, which the sentry maps as the container's record */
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
		.engine = true,
		.process = b->process,
		.record = must_have(calloc(1, sizeof *sandbox.record)),
		.log = must_have(calloc(1, sizeof *sandbox.log)),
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

static int share_record(const struct run_record *record)
{
	int memory = memfd_create("record", MFD_CLOEXEC);
	if (memory < 0 || ftruncate(memory, sizeof *record) ||
	    pwrite(memory, record->watched, sizeof record->watched, offsetof(struct run_record, watched)) < 0)
		fatal("cannot make the memory for a report: %s", strerror(errno));
	return memory;
}

struct oci_report *oci_report_open(const char *directory, const struct record *r, const struct bundle *b)
{
	if (!directory)
		return NULL;
	if (*directory != '/' || access(directory, W_OK))
		fatal("--report-dir \"%s\" is not the absolute path of a writable directory", directory);
	json_prepare();
	const char *stem = text_of("%s/%s", directory, r->id);
	struct oci_report *report = must_have(calloc(1, sizeof *report));
	report->sandbox = sandbox_of(b);
	report->document = output_open("the report", text_of("%s.report.json", stem), O_WRONLY | O_TRUNC);
	exit_on_error();
	report->profile = output_open("the profile", text_of("%s.seccomp.json", stem), O_RDWR);
	exit_on_error();
	seccomp_prepare_record(&report->profile, report->sandbox.record);
	exit_on_error();
	report->memory = share_record(report->sandbox.record);
	report->cgroup = container_cgroup_from_root(r->cgroup);
	report->started_ns = monotonic_now();
	return report;
}

void oci_report_hand_over(const struct oci_report *report, int connection)
{
	if (report)
		sentry_call(connection,
			    (struct message){ MESSAGE_RECORD, .has_fd = true, .fd = report->memory },
			    "record the container");
}

static void log_destinations(const struct record_list *list, struct launcher_log *log)
{
	record_for_each(item, list) {
		struct reader path = record_text(list, item);
		struct endpoint to = { .port = item->values[1] };
		memcpy(&to.address, &item->values[2], sizeof to.address);
		log_destination(log, item->values[0],
				path.left ? text_of("unix:%.*s", (int)MIN(path.left, NAME_MAX), path.next)
					  : endpoint_print(to).text);
	}
	log->allowed.cut = log->denied.cut = list->cut;
}

void oci_report_write(struct oci_report *report, int wait_status, int exit_status)
{
	if (!report)
		return;
	struct cgroup_figures used = cgroup_figures(report->cgroup);
	const struct outcome outcome = {
		wait_status < 0 ? OUTCOME_FAILED : OUTCOME_ENDED,
		wait_status,
		.tier = JAIL_NAMESPACES,
		.used = { monotonic_now() - report->started_ns, used.cpu_ns, used.memory_peak_bytes,
			  used.oom_kills ? 1U << LIMIT_MEMORY : 0, .by_cgroup = { true, true } },
	};
	/* The sentry can still write to the record, and even cut it short, so it is copied before it is read.
	 */
	struct run_record *record = report->sandbox.record;
	layer_transfer(report->memory, 0, sizeof *record, layer_copy_to_memory, record);
	log_destinations(&record->lists[RECORD_DESTINATIONS], report->sandbox.log);
	output_replace(&report->document, json_ascii(document_make(&report->sandbox, &outcome, exit_status)));
	seccomp_record(&report->profile, record);
}
