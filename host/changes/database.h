/* Keeping apply from pairing one side's SQLite database with the other side's log. */
#pragma once

#include "host/changes/review.h"

/* Makes a conflict of each change to a database whose log has changed on the host, and the reverse. */
void databases_find_conflicts(struct review *review);
