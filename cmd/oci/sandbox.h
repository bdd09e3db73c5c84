/* Starting a sandbox for an engine, and choosing the one that a container belongs in. */
#pragma once

#include "cmd/oci/arguments.h"
#include "cmd/oci/bundle.h"
#include "cmd/oci/record.h"

/* Containers that share a network namespace share a sandbox. If the bundle joins another container's, fills
 * in whose namespaces it shares, and returns true with that container's record. */
bool sandbox_find(const char *root, struct bundle *b, struct record *out);

/* Forks the launcher, which dies with the caller and reads `control`. It answers on `channel` with the
 * sentry's pid, or with what failed. `spare` is a descriptor that it is not to keep. It accepts for the
 * listeners of the `first` process. */
pid_t sandbox_start(const struct record *r, const struct process_spec *first, struct words host_sockets,
		    int control, int channel, int spare);
