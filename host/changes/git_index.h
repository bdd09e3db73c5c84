/* Comparing git's indexes by their entries, for runs, show and apply. Git rewrites an index whenever it has
 * looked at a file's attributes again, and that is no change. */
#pragma once

#include "host/changes/store.h"

/* After a run the launcher can start no git. So it keeps a copy of each host index that `saved` replaces, for
 * the next command to compare. Returns 0 or a negative errno. */
int git_indexes_keep(const struct store *store, const struct changes *saved);

/* Makes the current layer's indexes LAYER_INDEX. One that lists what the host's did is dropped from
 * `current`, but a run keeps it as long as the host's still lists the same. The layer is amended unless it is
 * only shown. Records an error on failure. */
void git_indexes_compare(const struct store *store, struct changes *current, enum store_use use);

/* The state of the list of a host index's entries; zeroed if git cannot read it. */
struct layer_state git_index_of_host(const char *path);
