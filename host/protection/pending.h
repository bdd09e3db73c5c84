/* The guest's version of a protected file, while it waits beside the host's as NAME.untrusted: the guard
 * helper keeps it, and says for how long guests see it under the real name. */
#pragma once

#include "host/protection/settle.h"

/* Ties the version to the host's file as that is now, and tells the user unless an earlier run has. */
void pending_keep(const struct protected_file *file);

/* Whether the guest is to see the version. If the host has changed its own settings since, and `writable`
 * allows, it first merges those changes into the version. */
bool pending_holds(const struct protected_file *file, bool writable);
