/* Adjusts a finished layout for sentry-run, so that its grants work as their user means them to. */
#pragma once

#include "host/config/layout.h"

/* Removes the writable grants that add nothing to the writable grant around them. As mounts they would only
 * get in the way of renames and removals. `marks` tells which paths are withheld or protected. */
void layout_drop_redundant_grants(struct layout *layout, struct guard_mark *marks);

/* Grants, with each SQLite database that is granted alone, the files that hold its latest transactions. With
 * `saves_changes`, a copy-on-write database gets none: they could not be saved along with it. */
void layout_add_sqlite_companions(struct layout *layout, bool saves_changes);
