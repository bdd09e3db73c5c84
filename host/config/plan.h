/* From sentry-run's options to the guest's files. */
#pragma once

#include "host/config/options.h"

struct plan {
	struct layout layout;
	const char *host_cwd; /* NULL if it has been removed */
	bool cwd_withheld;    /* for being the home directory, or above it */
	bool has_root_tree;   /* of --image or --rootfs, or of a grant at / */
	const char *workdir, *home;
};

/* On a grant that cannot be made it records an error, and the plan must not be used. */
struct plan plan_make(const struct options *o);
