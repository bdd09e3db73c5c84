/* What apply does to host directories for the time being: it makes a staging directory with a random name in
 * each that gets new files, and lets itself write in those that are read-only. A journal in the store records
 * both beforehand, so that they can be undone after a crash. */
#pragma once

#include "host/changes/store.h"

struct staging_site {
	const char *path; /* of a host directory that apply changes */
	bool has_drafts;
};

/* Prepares the directories, and returns the name of the staging directory in each. Returns NULL with an error
 * recorded on failure. */
const char *staging_begin(const struct store *store, const struct staging_site *sites, size_t count);

/* Undoes what the journal records, if there is one: drafts that are still there are removed. */
void staging_undo(const struct store *store);

/* Removes the journal. */
void staging_forget(const struct store *store);

static inline void staging_abandon(const struct store *store)
{
	staging_undo(store);
	staging_forget(store);
}
