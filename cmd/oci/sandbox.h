/* Starting a sandbox for an engine, and choosing the one that a container belongs in. */
#pragma once

#include "cmd/oci/arguments.h"
#include "cmd/oci/bundle.h"
#include "cmd/oci/proxy.h"
#include "cmd/oci/record.h"

/* Containers that share a network namespace share a sandbox. If the bundle joins another container's, fills
 * in whose namespaces it shares, and returns true with the record of a container in it. */
bool sandbox_find(const char *root, struct bundle *b, struct record *out);

/* For a container that dials out: mounts a resolv.conf that names the guest kernel's own name server. */
void sandbox_add_resolver(const struct record *r, struct bundle *b);

/* In a proxy process: forks the launcher, which reads `control`, and ends when the last of the sandbox's
 * proxy processes has. It answers on `channel` with the sentry's pid, or with what failed. It accepts for the
 * listeners of the proxy's process. */
void sandbox_start(const struct record *r, struct bundle *b, struct proxy *proxy, struct words host_sockets,
		   int control, int channel);
