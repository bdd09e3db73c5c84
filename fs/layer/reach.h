/* Finding the host files that a guest has changed without ever naming them, before its layer is saved. */
#pragma once

#include "fs/dentry.h"

enum { LAYER_DEPTH_MAX = 4096 }; /* what lies deeper is not saved */

/* Looks up everything in the host directories that the guest has moved, which thereby counts as seen, and
 * claims the other names of the host files that it has changed or renamed. What cannot be read is passed
 * over. */
void layer_reach_changes(struct caller *c, struct dentry *root);
