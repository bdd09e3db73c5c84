/* Writing saved changes to the host, for --apply-changes. */
#pragma once

#include "host/changes/review.h"

/* Takes the steps of a review that has no conflict, and strikes them from the layer. Protected files are
 * judged again on the way, so their verdicts may change. Returns 0, or -1 with an error recorded. */
int review_apply(struct review *review);
