/* The steps from options to a sandbox that has ended, which sentry-run and `sentry-box create` share. An
 * option that describes a sandbox takes effect here, and so works for both. The first two exit on an error.
 */
#pragma once

#include "host/config/plan.h"

/* Describes the sandbox's files and network. */
struct plan setup_plan(struct options *o, struct sandbox *sandbox);

/* Completes the description, and opens what it names on the host: reports, saved changes and ports. */
void setup_open(struct options *o, const struct plan *plan, struct sandbox *sandbox);

/* After launcher_run: explains the outcome, saves the changes and writes the reports. Returns the exit
 * status. */
int setup_finish(const struct options *o, const struct plan *plan, const struct sandbox *sandbox,
		 struct outcome *outcome);
