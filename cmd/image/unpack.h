/* Unpacks one layer. It is for a confined job. */
#pragma once

#include "cmd/image/entries.h"
#include "cmd/image/stream.h"

struct unpack_job {
	struct extent input;
	const char *digest;  /* of the input, or NULL if that is not known */
	const char *diff_id; /* of the tar archive in it */
	int pack, entries;   /* empty files */
	int (*new_file)(void);
	struct image_limits limits;
	struct image_limits *used; /* by all the layers of the image, so it is shared between jobs */
};

/* Takes a struct unpack_job, and closes its `entries`. Returns 0, or -1 with an error. */
int unpack_layer(void *job);
