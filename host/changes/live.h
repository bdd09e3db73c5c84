/* The changes of a sandbox that goes on running.
 *
 * To review them, the sentry saves a layer, and a command makes that the layer of a store which lasts only
 * for that review. The guest keeps its own copy of a file that has been applied. So a record says what each
 * such file was like on the host afterwards, and that is the base of any later change to it. The record has a
 * layer's format, but its entries have no bytes. */
#pragma once

#include "common/protocol/sandbox.h"
#include "host/changes/review.h"

/* For a sandbox with no --changes: chooses the grants whose changes the sentry tracks, and returns a store
 * that has only their roots. */
struct store live_track(struct sandbox *sandbox);

/* The entries of a record, in order. A record that is missing has none. Records an error on failure. */
struct changes applied_read(const struct store *store, const char *path);

/* As bases_find, for a guest of whose changes some have been applied since `before` was saved. */
void bases_find_since_apply(const struct store *store, struct changes *saved, const struct changes *before,
			    const struct changes *applied, bool incomplete);

/* Each of these returns 0, or -1 with an error recorded. */

/* Makes what the sentry has saved in a new store's spare layer its current one. `loaded` is the layer that
 * the sandbox began with, or -1. */
int live_commit(struct store *store, int loaded, const struct changes *applied, bool incomplete);

/* After review_apply: replaces the record at `path` with one that has this review's steps too. */
int applied_write(const struct review *review, const struct changes *applied, const char *path);
