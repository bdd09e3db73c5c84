/* --report-dir: a report and a seccomp profile for each container, which its proxy process writes as it ends.
 */
#pragma once

#include "cmd/oci/bundle.h"
#include "cmd/oci/record.h"

/* Opens the files, before the proxy process's fork. NULL without a directory, which the others accept. */
struct oci_report *oci_report_open(const char *directory, const struct record *r, const struct bundle *b);

/* Gives the sentry the memory to record in. It comes before the request to create the container. */
void oci_report_hand_over(const struct oci_report *report, int connection);

/* A `wait_status` of -1 is that of a process that could not be run. */
void oci_report_write(struct oci_report *report, int wait_status, int exit_status);
