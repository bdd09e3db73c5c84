/* Where an image comes from: a registry, an OCI layout in a directory, or an archive. */
#pragma once

#include <jansson.h>

#include "cmd/image/digest.h"
#include "cmd/image/entries.h"
#include "cmd/image/registry.h"
#include "cmd/image/stream.h"

struct source {
	const struct image_reference *reference;
	bool plain_http; /* set before source_open: a registry may lack TLS */
	struct registry registry;
	int archive;	 /* a tar file, no longer compressed */
	json_t *members; /* of that, by name */
};

/* A compressed archive is decompressed into an unnamed file in the store. Returns 0, or -1 with an error. */
int source_open(struct source *source, const struct image_reference *reference, const char *store,
		const struct image_limits *limits);

/* Whether a directory or an archive has a file. */
bool source_has(const struct source *source, const char *name);

/* A new descriptor for such a file. Returns 0, or -1 with an error. */
int source_find(const struct source *source, const char *name, struct extent *out);

/* The name that a blob has there. */
char *blob_name(const char *digest);

struct document {
	const char *text;
	size_t size;
	const char *digest;
	json_t *json; /* NULL after an error */
};

enum document_kind { DOCUMENT_FILE, DOCUMENT_MANIFEST, DOCUMENT_BLOB };

/* `name` is a file's, a tag or a digest. If it is a digest, that is checked. */
struct document source_read(const struct source *source, enum document_kind kind, const char *name);
