/* A review as a patch that `git apply` takes, and that is safe to send to a terminal. */
#pragma once

#include "host/changes/review.h"

/* Prints the steps that would change something. On a terminal it is for reading only: binary files are summed
 * up, and text is escaped. Both functions record an error if a file cannot be read. */
void patch_print(const struct review *review);

/* The hunks between two versions of a step's file, not escaped; or NULL if either is not text. The caller
 * frees them. */
char *patch_hunks(const struct review *review, const struct step *step, const struct layer_state *old,
		  const struct layer_state *new);
