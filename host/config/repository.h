/* --repo: the grants that git needs in order to work from the current directory. */
#pragma once

#include "host/config/plan.h"

/* Adds grants of the checkout and its repository, of the same kind as the current directory's. Fails if
 * there is no checkout, or if it may not be granted. */
int repository_grant(struct options *o);

/* The options, each after a space, that would show git all of the repository that the guest starts in. It is
 * empty if nothing is missing, or if no option would help. It runs no program. */
const char *repository_hint(const struct options *o, const struct plan *plan);
