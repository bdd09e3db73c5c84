/* A container that a client asks the sentry to create, and what can be learnt of it or changed later. */
#pragma once

#include <linux/filter.h>

#include "common/protocol/view.h"

enum shared_kind { SHARED_NET, SHARED_IPC, SHARED_UTS, SHARED_PID, SHARED_KIND_COUNT };

enum status { STATUS_CREATING, STATUS_CREATED, STATUS_RUNNING, STATUS_PAUSED, STATUS_STOPPED, STATUS_COUNT };

/* What the guest kernel knows of a container's limits. It enforces the first, and shows them all. A negative
 * value is no limit, and 0 leaves the limit as it is. */
struct guest_limits {
	int64_t tasks, memory_bytes, cpu_quota_us;
};

/* Lists of strings end in NULL. */
struct container_config {
	/* Under an engine, its mounts: an entry's `host_name` is found in the container's directory of the
	 * staging area. Any other container has the sandbox's grants. */
	struct view_entry *entries;
	size_t entry_count;
	const char *hostname, *domainname;
	const char **masked, **read_only;
	const char **sysctls;			/* a path, its value, and so on */
	const char *sharers[SHARED_KIND_COUNT]; /* ids of the containers whose namespaces it joins */
	struct sock_filter *filter;		/* its seccomp profile, or NULL */
	size_t filter_length;
};
