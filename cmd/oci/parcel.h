/* What is to be started, and its passage to the sentry in a memory file. */
#pragma once

#include <linux/filter.h>
#include <linux/limits.h>

#include "cmd/oci/packet.h"
#include "common/buffer.h"
#include "common/protocol/wire_config.h"
#include "sentry/kernel.h"

enum shared_kind { SHARED_NET, SHARED_IPC, SHARED_UTS, SHARED_PID, SHARED_KIND_COUNT };

/* Lists of strings end in NULL. */
struct container_plan {
	struct view_entry *entries; /* what comes from the host is named by its place on the shelf */
	size_t entry_count;
	const char *shelf; /* the container's directory there */
	const char *hostname, *domainname;
	const char **masked, **read_only;
	const char **sysctls;			/* a path, its value, and so on */
	const char *sharers[SHARED_KIND_COUNT]; /* ids of the containers whose namespaces it joins */
	int64_t limits[GUEST_LIMIT_COUNT];
	struct sock_filter *filter; /* the seccomp profile, or NULL */
	size_t filter_length;
};

struct parcel {
	struct wire_config wire;	 /* for the orders about interfaces, which use nothing else */
	struct container_plan container; /* zeroed for an exec */
	struct process_spec process;	 /* with no descriptors, terms or callbacks */
	struct process_terms terms;
	bool lacks_home; /* then the last variable stands in for `home` */
	char home[sizeof "HOME=" + PATH_MAX];
};

/* Appends it, with all that it points to. */
void parcel_pack(struct parcel parcel, struct buffer *out);

/* Gives the parcel that lies in `bytes`, which it points into; or NULL if another version packed it. */
struct parcel *parcel_unpack(struct buffer *bytes);
