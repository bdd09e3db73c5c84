/* Merges the layers of an image into its index. It is for a confined job. */
#pragma once

#include "cmd/image/entries.h"

enum { MERGE_BYTES_PER_ENTRY = 1024 }; /* more memory than it ever needs */

struct merge_job {
	const int *layers; /* the `entries` file of each, from the lowest up */
	size_t layer_count;
	int index; /* an empty file */
	struct image_limits limits;
};

/* Takes a struct merge_job, and closes its descriptors. Returns 0, or -1 with an error. */
int merge_layers(void *job);
