/* The report and the profile of one container, whose sentry may go on running others. */
#pragma once

#include "host/launcher/launcher.h"

/* Opens STEM.report.json and STEM.seccomp.json. `sandbox` describes the container. NULL on an error. */
struct container_report *container_report_open(const char *stem, struct sandbox sandbox);

/* A file in memory, for the sentry to map as the container's record. */
int container_report_memory(const struct container_report *report);

void container_report_write(struct container_report *report, const struct outcome *outcome, int status);
