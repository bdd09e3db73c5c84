/* The names of images, as users type them. */
#pragma once

#include "common/types.h"

#define DIGEST_PREFIX "sha256:"
#define DEFAULT_REGISTRY "docker.io"

enum { DIGEST_DIGITS = 64, SHORT_ID_DIGITS = 12, DIGEST_BYTES = sizeof DIGEST_PREFIX + DIGEST_DIGITS };

enum image_transport {
	IMAGE_REGISTRY,
	IMAGE_OCI_DIRECTORY,
	IMAGE_OCI_ARCHIVE,
	IMAGE_DOCKER_ARCHIVE,
	IMAGE_ID
};

struct image_reference {
	enum image_transport transport;
	const char *name; /* in full, as the store knows it */
	const char *registry, *repository;
	const char *path;   /* absolute, of a directory or an archive */
	const char *tag;    /* or NULL. In a directory or an archive it chooses among several images. */
	const char *digest; /* or NULL */
};

/* Returns -1, with an error, if the text names no image. */
int image_reference_parse(const char *text, struct image_reference *out);

/* The same, for a name that an image is to be given. */
int image_reference_parse_tag(const char *text, struct image_reference *out);

/* The first without an error, for a name in a registry. Returns what is wrong with it, or NULL. */
const char *image_reference_parse_remote(const char *text, struct image_reference *out);

/* A full name without what is implied, as in "python:3.13". */
const char *image_name_short(const char *name);

/* Whether it is "sha256:" and 64 lower-case digits, and so is safe in a path or a URL. */
bool digest_is_valid(const char *digest);

static inline const char *digest_digits(const char *digest)
{
	return digest + strlen(DIGEST_PREFIX);
}

/* What follows `prefix` in `text`, or NULL if it does not begin so. */
static inline const char *text_after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}
