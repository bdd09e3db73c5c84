/* Making what a run has saved the store's current layer, in one step that a crash cannot split. */
#pragma once

#include "host/changes/store.h"

/* `saved` is what the spare layer holds. Its LAYER_KEPT entries have their bytes in the current layer, whose
 * entries are `current`. Returns 0 or a negative errno. */
int store_commit(struct store *store, struct changes *saved, struct changes *current);
