/* Opens the files of sentry-run's reports before a run, and writes them however it ends. */
#include "cmd/run/report.h"

#include <sys/mman.h>

#include "cmd/fatal.h"
#include "host/protection/pin.h"
#include "host/report/document.h"
#include "host/report/log.h"
#include "host/seccomp/seccomp.h"

/* It is static so that an exit from anywhere can finish it. */
static struct {
	struct report_options options;
	pid_t owner; /* its forks exit too */
	struct sandbox *sandbox;
	struct output report, profile;
	struct profile *checked;
	bool ended;
} run;

static void give_record(struct sandbox *sandbox)
{
	json_prepare();
	sandbox->record = mmap(NULL, sizeof *sandbox->record, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	must_have(sandbox->record == MAP_FAILED ? NULL : sandbox->record);
	sandbox->log = must_have(calloc(1, sizeof *sandbox->log));
	run.sandbox = sandbox;
}

static void open_report(void)
{
	const char *path =
		steal(run.options.report); /* so that a failure is not tried again on the way out */
	if (path)
		run.report = output_open("--report", path, O_WRONLY | O_TRUNC);
}

static void report_fatal_error(int status, void *unused)
{
	struct sandbox none = { 0 };
	if (status != EXIT_OWN_ERROR || run.ended || getpid() != run.owner)
		return;
	if (!run.sandbox)
		give_record(&none);
	char *text = json_ascii(document_make(run.sandbox, NULL, status));
	open_report();
	if (error_status())
		say("%s", error_take());
	if (run.report.path)
		output_replace(&run.report, text);
}

void report_expect(const char *path)
{
	if (!run.owner)
		on_exit(report_fatal_error, NULL);
	run.owner = getpid();
	run.options.report = path;
}

void report_begin(const struct report_options *options, struct sandbox *sandbox)
{
	if (!options->report && !options->summary && !options->record_seccomp && !options->check_seccomp)
		return;
	run.options = *options;
	give_record(sandbox);
	sandbox->limits.sample_often = options->report || options->summary;
	open_report();
	exit_on_error();
	if (options->report)
		sandbox_pin(sandbox, options->report);
	if (options->check_seccomp) {
		run.checked = seccomp_prepare_check(options->check_seccomp, sandbox->record);
		exit_on_error();
		sandbox_pin(sandbox, options->check_seccomp);
	}
	if (options->record_seccomp) {
		run.profile = output_open("--record-seccomp", options->record_seccomp, O_RDWR);
		if (run.profile.path)
			seccomp_prepare_record(&run.profile, sandbox->record);
		exit_on_error();
		sandbox_pin(sandbox, options->record_seccomp);
	}
}

int report_end(const struct outcome *outcome, int status)
{
	if (!run.sandbox)
		return status;
	run.ended = true;
	const struct run_record *record = run.sandbox->record;
	json_t *document =
		run.report.path || run.options.summary ? document_make(run.sandbox, outcome, status) : NULL;
	bool written = !run.report.path || output_replace(&run.report, json_ascii(document));
	if (run.options.summary)
		summary_print(document);
	if (run.profile.path)
		written &= seccomp_record(&run.profile, record);
	bool passed = !run.checked || seccomp_check(run.checked, run.options.check_seccomp, record);
	if (!written)
		return EXIT_OWN_ERROR;
	return status || passed ? status : EXIT_FAILURE;
}
