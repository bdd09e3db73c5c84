/* Hooks. `startContainer` runs in the guest, as an exec does; the others on the host. */
#pragma once

#include "cmd/oci/record.h"

/* Fails if one is malformed. */
void hooks_check(const json_t *config);

/* Runs those of one kind, until one fails. Returns NULL, or what went wrong. */
const char *hooks_run(const struct record *r, const char *kind, const char *status);

/* Runs the createContainer hooks, if there are any, and fails if one does. The caller is then left in their
 * namespaces, where the root has the mounts that they have made. */
void hooks_run_in_container(const struct record *r);

json_t *hooks_kind_names(void);
