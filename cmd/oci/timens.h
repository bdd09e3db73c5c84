/* A container's time namespace. It is a real one on the host, with the sentry and its stubs in it, so the
 * guest's clocks have their offsets in the vDSO too. */
#pragma once

#include "cmd/oci/bundle.h"
#include "cmd/oci/record.h"

/* For the proxy process. Its later children are in the namespace that the bundle asks for. If the container
 * joins a sandbox, that namespace must have the offsets of the sandbox's. */
void timens_prepare(const struct bundle *b, const struct record *r);
