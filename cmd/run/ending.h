/* How a run of sentry-run ended, for its user. */
#pragma once

#include "host/config/plan.h"

/* Says what there is to say, and returns the exit status. */
int ending_explain(const struct options *o, const struct plan *plan, const struct outcome *outcome);
