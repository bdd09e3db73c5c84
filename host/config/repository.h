/* --repo: the grants that git needs in order to work from the current directory. */
#pragma once

#include "host/config/options.h"

/* Adds grants of the checkout and its repository, of the same kind as the current directory's. Gives up if
 * there is no checkout, or if it may not be granted. */
void repository_grant(struct options *o);

/* Whether --repo would show the guest a repository that `layout` lacks. */
bool repository_is_missing(const struct options *o, const struct layout *layout, const char *cwd);
