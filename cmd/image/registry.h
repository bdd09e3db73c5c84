/* Downloads from a registry, as the OCI distribution specification describes. */
#pragma once

#include "cmd/image/job.h"
#include "host/image/reference.h"

struct registry {
	const struct image_reference *reference;
	int login; /* see login.h */
	bool may_be_plain;
	const char *ca_file, *ca_directory; /* each may be NULL */
	const char *readable[3];
};

/* Returns 0, or -1 with an error. It makes no connection. */
int registry_open(struct registry *registry, const struct image_reference *reference, bool plain_http);

struct download {
	const struct registry *registry;
	bool manifest;	  /* or else a blob */
	const char *name; /* a digest or a tag */
	uint64_t limit;	  /* of its size */
	int fds[2];	  /* the first gets the bytes, after any that it has already */
};

/* Describes the job that carries it out. */
struct job download_job(struct download *download);
