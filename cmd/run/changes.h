/* The --show-changes and --apply-changes actions of sentry-run. Each exits on failure. */
#pragma once

#include "host/changes/review.h"

void changes_show(const struct changes_options *options);
void changes_apply(struct review *review, const struct changes_options *options, bool quiet);
