/* Lets path lookups follow the host when it replaces a granted directory. The jail holds only the first
 * directory, so a later one can be reached only through another grant that lies around it on the host. That
 * gives no right to write, so writable grants stay with their directory. Nothing here drops the kernel lock.
 */
#pragma once

#include "fs/host/grant.h"

/* For a grant that is being mounted in `outer`. Sets grant->nested if it can follow. Returns 0 or -ENOMEM. */
int nested_grant_init(struct grant *grant, struct grant *outer);
void nested_grant_free(struct nested_grant *nested); /* accepts NULL */

/* Accepts any grant, or NULL. If it is such a grant, its root becomes the directory that the host now has
 * there. */
void nested_grant_follow(struct grant *grant);
