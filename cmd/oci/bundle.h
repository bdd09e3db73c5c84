/* A bundle's config.json, read before anything is made. What cannot be honoured is refused by name. */
#pragma once

#include "cmd/oci/mounts.h"
#include "cmd/oci/packet.h"

struct bundle {
	const char *path; /* absolute */
	json_t *config;
	struct parcel parcel;
	struct sources sources;
	const char *namespace_paths[SHARED_KIND_COUNT]; /* of those that it is to join, or NULL */
};

extern const char *const shared_kind_names[SHARED_KIND_COUNT]; /* as config.json has them */

void bundle_read(const char *path, struct bundle *out);

/* Those of linux.resources that the sentry keeps, or shows to the guest. */
void resources_for_guest(const json_t *resources, int64_t limits[GUEST_LIMIT_COUNT]);
