/* The marks that the launcher puts on single paths of the host before a run: see common/policy/guard.h. */
#pragma once

#include "common/policy/guard.h"

/* Returns the mark of /. */
struct guard_mark *mark_tree_new(void);

/* Resolves a path as the host would, marks each name that it passes, and gives the last one the effect.
 * Returns the path that it ends at, or NULL if the way has no end. */
const char *mark_tree_follow(struct guard_mark *root, const char *path, struct guard_mark effect);

/* Marks a path that is free of symlinks as one that the user has named. */
void mark_tree_lift(struct guard_mark *root, const char *path);
