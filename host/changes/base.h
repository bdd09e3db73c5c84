/* The launcher's part of a layer: what each of the guest's changes was made to. Apply compares the host's
 * files with that. */
#pragma once

#include "host/changes/store.h"

/* Gives the entries that a sentry has saved in the spare layer their bases, and drops the deletions of files
 * that no guest has seen. `before` is the current layer. With `incomplete`, a deleted file may be one whose
 * new name was left out, so its base is unknown. Records an error if a layer cannot be read. */
void bases_find(const struct store *store, struct changes *saved, const struct changes *before,
		bool incomplete);

/* Adds to the current layer, in place, the flags that version 1 did not have. Returns 0 or a negative errno.
 */
int bases_upgrade(const struct store *store, struct changes *current);

/* Whether an honest sentry that had loaded `before` could have saved this entry. Check each before
 * bases_find. */
bool saved_entry_is_plausible(const struct store *store, const struct changes *before,
			      const struct layer_entry *entry);
