/* A bundle's config.json, read before anything is made. What cannot be honoured is refused by name. */
#pragma once

#include "cmd/oci/engines.h"
#include "cmd/oci/mounts.h"

struct bundle {
	const char *path; /* absolute */
	json_t *config;
	struct container_config container;
	struct process_spec process;
	struct guest_limits limits;
	struct sources sources;
	const char *namespace_paths[SHARED_KIND_COUNT]; /* of those that it is to join, or NULL */
	const char *user_path; /* of a user namespace to join; "" for a new one, NULL for none */
	int userns;	       /* that namespace, from when it is opened until it is entered; or -1 */
	bool has_time_namespace;
	bool dials_out; /* in place of the host's network, the launcher makes its public TCP connections */
};

extern const char *const shared_kind_names[SHARED_KIND_COUNT]; /* as config.json has them */

void bundle_read(const char *path, struct bundle *out);

/* What the guest kernel is to know of linux.resources. */
struct guest_limits bundle_guest_limits(const json_t *resources);
