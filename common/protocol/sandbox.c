/* What follows from the description of a sandbox, for both sides. */
#include "common/protocol/sandbox.h"

#include "hostfilter/allowlist.h"

bool sandbox_has_network(const struct sandbox *sandbox)
{
	return sandbox->engine || sandbox->network.policy.count || sandbox->network.published_count ||
	       sandbox->wire;
}

unsigned sandbox_features(const struct sandbox *sandbox)
{
	unsigned features = sandbox->platform && !strcmp(sandbox->platform, "ptrace") ? FOR_PTRACE : 0;
	if (sandbox->engine)
		features |= FOR_ENGINE | FOR_OWNERS;
	if (sandbox->host_socket_count || sandbox->shared_sockets)
		features |= FOR_HOST_SOCKETS | FOR_NETWORK;
	for (size_t i = 0; i < sandbox->layout.count; i++)
		if (sandbox->layout.parts[i].entry.kind == VIEW_RW)
			features |= FOR_WRITES;
	if (sandbox->layout.count && sandbox->layout.parts->entry.sets_owners)
		features |= FOR_OWNERS;
	if (sandbox_has_network(sandbox) || sandbox->box) /* which may publish a port later */
		features |= FOR_NETWORK;
	if (sandbox->snapshot || sandbox->restore)
		features |= FOR_SNAPSHOTS;
	return features;
}
