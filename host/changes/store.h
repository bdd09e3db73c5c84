/* The directory of --changes. docs/changes.md describes its files. */
#pragma once

#include <jansson.h>

#include "common/protocol/layer.h"
#include "common/protocol/view.h"

enum { STORE_VERSION = 2 };
enum { STORE_INDEXES = 2 }; /* after the two layers, a file in their format: see git_index.h */

/* A file system that the layer has entries for. */
struct root {
	const char *path;	 /* in the guest */
	const char *source;	 /* on the host; NULL for one that exists only in memory */
	struct host_id identity; /* of the source; zeroed if it is not known */
	bool keeps_owners;	 /* it is a root tree, whose owners are the same on the host */
	bool mounted;		 /* this run has it */
};

struct store {
	const char *path;
	int dir;	      /* is locked */
	const char *location; /* its absolute path, free of symlinks */
	int version;
	struct root *roots;
	size_t root_count;
	int layers[STORE_INDEXES + 1], pointer;
	int current; /* which of the two layers holds; -1 before the first is saved */
};

struct change {
	struct layer_entry entry;
	uint64_t at;
	const char *path;  /* within its root */
	size_t first_name; /* see changes_find_links */
};

struct changes {
	struct change *list;
	size_t count;
	uint64_t end_at;
};

enum store_use { STORE_SHOW, STORE_APPLY, STORE_RUN };

/* These three return -1 with an error recorded on failure. */

/* Fails if it is in use, or is not a store. A run makes it if need be. Roots that have moved are
 * followed, and unless it is only shown, what an interrupted apply has left is tidied. */
int store_open(struct store *store, const char *path, enum store_use use);

int store_write_manifest(const struct store *store);

/* Returns its place, and records it if it is new. */
ssize_t store_add_root(struct store *store, struct root root);

/* Records that a write in the store has failed with this negative errno, and returns -1. */
int store_write_error(const struct store *store, int err);

/* The entries of a layer that still count. Returns 0 or a negative errno. */
int store_read(const struct store *store, int layer, struct changes *out);

/* The same for the current layer, if there is one. If it is damaged, it has none, and an error is recorded.
 */
struct changes store_changes(const struct store *store);

/* NULL unless its root comes from the host. */
char *change_host_path(const struct store *store, const struct change *change);

/* The root and the host path of the file that an entry began as, given its LAYER_XATTRS entry; or NULL. */
const char *change_origin(const struct store *store, const struct layer_entry *xattrs,
			  const struct root **root);

/* Whether a layer has to hold the bytes of an entry. */
static inline bool entry_has_bytes(const struct layer_entry *entry)
{
	return !(entry->flags & LAYER_UNCHANGED) || entry->flags & LAYER_LINKED;
}

/* Sets each `first_name` to the index of the first entry that is the same file, among those that are
 * LAYER_LINKED. That flag is cleared where there is no other name, unless the entry would lose its bytes. */
void changes_find_links(struct changes *changes);

/* Writes an entry again, in place. */
int store_amend(const struct store *store, int layer, const struct change *change);

static inline int store_spare(const struct store *store)
{
	return store->current == 0;
}

/* Makes `saved`, which the spare layer holds, the current layer, in one step that a crash cannot split. Its
 * LAYER_KEPT entries have their bytes in the current layer, whose entries are `current`. Returns 0 or a
 * negative errno. */
int store_commit(struct store *store, struct changes *saved, struct changes *current);

/* Moves each of the current layer's entries to the mounted root that shows its host path. If any has moved,
 * commits the layer and reads `current` again. Returns 0 or a negative errno. */
int regroup_changes(struct store *store, struct changes *current);
