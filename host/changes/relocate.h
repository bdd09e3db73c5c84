/* Following a project that has been moved, renamed or copied since its changes were saved. */
#pragma once

#include "host/changes/store.h"

/* What a rename and a reboot keep, so without the device. Zeroed if there is no such file. */
struct host_id identity_of(const char *path);

/* Points each root at where its files now are, judging by the current directory and by where the store is
 * and was. Returns whether any has moved. */
bool relocate_roots(struct store *store, const char *old_location);

/* If one project that has changes is gone, and no root lies in or around `directory`, takes that for it,
 * unless the files that the guest changed say otherwise. Returns whether it did, and tells the user if not.
 */
bool relocate_lost_project(struct store *store, const char *directory);

/* Whether `granted`, which a run has, is what `saved` has become. */
bool root_has_become(const struct root *saved, const struct root *granted);
