/* Turns the changes that a sentry has saved into the tar archive of a layer. It is for a confined job. */
#pragma once

#include "cmd/image/entries.h"
#include "host/image/reference.h"

struct export_job {
	int saved;  /* in the format of common/protocol/layer.h, with only the image's root */
	int loaded; /* the changes that the sandbox began with, or -1 */
	int tar;    /* an empty file */
	struct image_limits limits;
	char *diff_id; /* shared memory, which gets the archive's digest */
};

/* Takes a struct export_job. Returns 0, or -1 with an error. */
int export_changes(void *job);
