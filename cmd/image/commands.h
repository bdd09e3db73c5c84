/* The subcommands of sentry-image. Each returns the exit status, or exits on an error. */
#pragma once

#include "cmd/fatal.h"
#include "cmd/image/layers.h"
#include "cmd/image/store.h"
#include "host/cli.h"

struct arguments {
	struct words operands;
	const char *tag, *output, *max_size, *max_entries, *loaded, *user, *error_fd;
	bool plain_http, quiet, json, all, help, version;
};

int command_pull(const struct arguments *a);
int command_ls(const struct arguments *a);
int command_rm(const struct arguments *a);
int command_prune(const struct arguments *a);
int command_save(const struct arguments *a);
int command_prepare(const struct arguments *a);
int command_commit(const struct arguments *a);

/* What they share. Each exits on an error. */

/* Locks the store for adding to it. */
struct pull *pull_begin(const struct arguments *a);
/* Brings the image of the pull's manifest into the store, unless it is there. */
void pull_image(struct pull *pull);

/* The full form of a name that the user gives to an image. */
const char *parse_tag(const char *text);
struct image *open_named(const char *store, const char *text, struct image_reference *reference);
