/* --report, --summary, --record-seccomp and --check-seccomp, around one run. */
#pragma once

#include "host/launcher/launcher.h"

/* As they were typed. Zeroed, nothing is wanted. */
struct report_options {
	const char *report, *record_seccomp, *check_seccomp;
	bool summary;
};

/* Takes the value of --report. From now on, even giving up writes a report there. */
void report_expect(struct report_options *options, const char *path);

/* Opens the files, and gives the sandbox a record if anything needs one. Gives up on a bad file. */
void report_begin(const struct report_options *options, struct sandbox *sandbox);

/* Writes all that was wanted of a run that ended with `status`. Returns the status to exit with. */
int report_end(const struct outcome *outcome, int status);
