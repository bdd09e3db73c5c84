/* Making a host file of a layer's entry, and giving host files the guest's attributes. Each returns 0 or a
 * negative errno. */
#pragma once

#include "host/changes/review.h"

/* Makes the file of a step at `path`, with its attributes. A directory is left empty and private, for
 * attributes_apply to finish. */
int draft_make(const struct review *review, const struct step *step, const char *path);

/* Makes `path` another name of the file at `existing`. */
int draft_link(const char *existing, const char *path);

/* For a step whose file is on the host already. */
int attributes_apply(const struct review *review, const struct step *step);
