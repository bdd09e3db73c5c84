/* What a checkout's index tracks, for the guard helper: only those paths on whose being tracked the guest's
 * view depends. An entry that a guest added while the file was withheld is noted in the repository, and does
 * not show the file. Paths are the host's. */
#pragma once

#include <jansson.h>

#include "common/policy/guard.h"
#include "host/protection/version.h"

enum { INDEX_BYTES_MAX = 256 << 20 };

/* What git prints with these arguments for this version of the index, in scratch memory; or NULL. */
char *index_list(const char *repository, const char *const *arguments, const struct version *index,
		 size_t *size);

/* Each gives an object with an entry for each path from the top of the checkout. The first returns a new
 * reference, or NULL if git cannot read the index. The second borrows what the checkout at `top`, which may
 * be NULL, tracks now; or gives NULL. */
json_t *index_parse(const char *repository, const struct version *index);
json_t *index_of_checkout(const char *top);

enum guard_secret index_entry_secret(const json_t *entry);
/* Whether an entry, which may be NULL, lets the guest see the file at `path`. */
bool index_entry_shows(const json_t *entry, const char *path);

/* The entry that the nearest checkout has for a path, or NULL. Borrowed. */
json_t *index_find(const char *path);

/* The paths that guests have had a repository track while they were withheld, each with its kind of secret.
 * The first returns a new reference. The second returns whether it could write them. */
json_t *guest_entries_read(const char *repository);
bool guest_entries_write(const char *repository, json_t *entries);

/* The ID of what the commit that is checked out has at `path`, or NULL; and whether that has these bytes. */
const char *head_object(const char *path);
bool head_has_version(const char *path, const struct version *version);
