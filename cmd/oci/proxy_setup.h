/* The making of a container's proxy process, which goes in step with the command that creates the container.
 */
#pragma once

#include "cmd/oci/bundle.h"
#include "cmd/oci/proxy.h"
#include "cmd/oci/record.h"

struct creation {
	struct bundle bundle;
	struct record record;
	struct proxy proxy;
	struct words host_sockets;
	const struct snapshot_file *snapshot; /* to restore, or NULL */
	int control;			      /* of a new sandbox, or -1 */
	int channel;			      /* between the creator and the proxy process */
	pid_t creator;
	bool keep;
};

/* Returns once the proxy process is on record and in the container's cgroup and network namespace, and the
 * sandbox takes requests. The proxy process dies with the caller. */
void proxy_setup_begin(struct creation *c);

/* Lets it take the container's root and outlive the caller. */
void proxy_setup_finish(struct creation *c);
