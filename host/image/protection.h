/* Keeps guests from changing the image store, or planting one, which later sandboxes would trust. */
#pragma once

#include "host/cli.h"
#include "host/launcher/launcher.h"

/* Host paths whose directories are free of symlinks. They need not exist. */
struct store_places {
	struct words stores;
	struct words way; /* every name that is looked up to reach them, parents first */
};

/* The usual store counts even if XDG_DATA_HOME names another, since a later run may lack the variable. */
struct store_places image_store_places(void);

/* Whether giving a host path this mode, or removing it if that is 0, would change what a store holds. */
bool image_store_is_affected(const struct store_places *places, const char *path, mode_t mode);

/* Makes the stores read-only in writable grants. One that a grant could create is created first, empty.
 * Records an error if that fails. */
void image_store_protect(struct sandbox *sandbox);
