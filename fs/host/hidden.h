/* The host files that a view hides, indexed so that a lookup costs little however many there are. All of the
 * view's grants share the one index. */
#pragma once

#include "fs/view.h"

/* For the sentry's start. The index points into `entries`, and lasts as long as the process. Returns 0 or
 * -ENOMEM. */
int hidden_index_make(const struct view_entry *entries, size_t count, struct hidden_index *out);

/* Whether the entry `name` of `dir`, or the file `id` under any name, is hidden. `id` may be zeroed. */
bool hidden_index_has(const struct hidden_index *index, struct host_id dir, const char *name,
		      struct host_id id);

/* Whether any hidden file has this last name; whether one has this path on the host. */
bool hidden_index_has_name(const struct hidden_index *index, const char *name);
bool hidden_index_has_path(const struct hidden_index *index, const char *path);
