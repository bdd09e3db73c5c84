/* --report, --summary, --record-seccomp and --check-seccomp, around one run. */
#pragma once

#include "host/config/options.h"

/* Takes the value of --report. From now on, even a fatal error writes a report there. */
void report_expect(const char *path);

/* Opens the files, and gives the sandbox a record if anything needs one. Exits on a bad file. */
void report_begin(const struct report_options *options, struct sandbox *sandbox);

/* Writes all that was wanted of a run that ended with `status`. Returns the status to exit with. */
int report_end(const struct outcome *outcome, int status);
