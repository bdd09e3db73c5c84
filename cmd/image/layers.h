/* Brings the layers of an image into the store. */
#pragma once

#include "cmd/image/manifest.h"

struct pull {
	const char *store;
	struct image_limits limits;
	bool shows_progress;
	struct source source;
	struct manifest manifest;
};

/* Downloads and unpacks those that the store lacks, several at a time. Returns 0, or -1 with an error. */
int layers_obtain(struct pull *pull);
