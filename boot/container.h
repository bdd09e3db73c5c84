/* Making a container in the sentry, as its plan says. Everything here may drop the kernel lock. */
#pragma once

#include "cmd/oci/packet.h"
#include "cmd/oci/parcel.h"

struct furnishing {
	struct kernel *kernel;
	int shelf;
	struct container_plan *plan;

	/* What failed. */
	enum failed_step step;
	const char *object;
};

/* If it fails, *out may still be a container, which is to be ended. */
int furnish_container(struct furnishing *f, const struct namespaces *shared, struct container **out);

void furnish_limit(struct container *c, enum guest_limit limit, int64_t value);

/* Gives a process that lacks HOME the one in the container's /etc/passwd. */
int furnish_home(struct container *c, struct parcel *parcel);
