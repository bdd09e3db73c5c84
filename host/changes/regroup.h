/* Giving a host path one saved state, whichever grant of a run shows it. */
#pragma once

#include "host/changes/store.h"

/* Moves each of the current layer's entries to the mounted root that shows its host path. If any has moved,
 * commits the layer and reads `current` again. Returns 0 or a negative errno. */
int regroup_changes(struct store *store, struct changes *current);
