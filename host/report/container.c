/* The sentry can still write to the record, and even cut it short, so it is copied before it is read. */
#include "host/report/container.h"

#include <sys/mman.h>

#include "common/protocol/layer.h"
#include "host/error.h"
#include "host/report/document.h"
#include "host/report/log.h"
#include "host/seccomp/seccomp.h"

struct container_report {
	struct sandbox sandbox;
	struct output report, profile;
	int memory;
};

struct container_report *container_report_open(const char *stem, struct sandbox sandbox)
{
	json_prepare();
	struct container_report *r = must_have(malloc(sizeof *r));
	*r = (struct container_report){ sandbox };
	r->report = output_open("the report", text_of("%s.report.json", stem), O_WRONLY | O_TRUNC);
	if (!r->report.path)
		return NULL;
	r->profile = output_open("the profile", text_of("%s.seccomp.json", stem), O_RDWR);
	struct run_record *record = r->sandbox.record = must_have(calloc(1, sizeof *record));
	r->sandbox.engine = true;
	r->sandbox.log = must_have(calloc(1, sizeof *r->sandbox.log));
	if (!r->profile.path || seccomp_prepare_record(&r->profile, record))
		return NULL;
	r->memory = (int)host_result(memfd_create("record", MFD_CLOEXEC));
	int err = MIN(r->memory, 0) ?: host_ftruncate(r->memory, sizeof *record);
	err = err
		      ?: write_fully(r->memory, record->watched, sizeof record->watched,
				     offsetof(struct run_record, watched));
	if (err)
		error_set("cannot make the memory for a report: %s", strerror(-err));
	return err ? NULL : r;
}

int container_report_memory(const struct container_report *report)
{
	return report->memory;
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

void container_report_write(struct container_report *r, const struct outcome *outcome, int status)
{
	layer_transfer(r->memory, 0, sizeof *r->sandbox.record, layer_copy_to_memory, r->sandbox.record);
	log_destinations(&r->sandbox.record->lists[RECORD_DESTINATIONS], r->sandbox.log);
	output_replace(&r->report, json_ascii(document_make(&r->sandbox, outcome, status)));
	seccomp_record(&r->profile, r->sandbox.record);
}
