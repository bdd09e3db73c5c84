/* From a reference to the configuration and the layers of one image. */
#pragma once

#include "cmd/image/source.h"
#include "common/protocol/image.h"

#define ARCHITECTURE "amd64"

struct layer_source {
	const char *diff_id; /* the digest of its tar archive, by which the store knows it */
	const char *digest;  /* of the blob, which may be compressed; NULL in an old archive of Docker's */
	const char *file;    /* in a directory or an archive */
	uint64_t size;
};

struct manifest {
	const char *digest; /* of the document that the reference names, or "-" */
	struct document config;
	struct layer_source layers[IMAGE_LAYERS_MAX];
	size_t layer_count;
};

/* Each returns 0, or -1 with an error. The second checks `config`, and fills in each layer's diff_id. */
int manifest_resolve(const struct source *source, struct manifest *out);
int manifest_take_config(struct manifest *manifest);
