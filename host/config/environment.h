/* The guest's variables. */
#pragma once

#include "common/types.h"

/* `variables` is NULL, or ends with NULL. */
struct environment {
	char **variables;
	size_t count;
	void *index; /* a tsearch tree, by name */
};

/* Takes NAME=VALUE, or NAME for the host's value if it has one. Returns false if there is no name. */
bool environment_set(struct environment *env, const char *setting);

const char *environment_get(const struct environment *env, const char *name);

/* Adds whichever of PATH, HOME, TERM and LANG are not set, and the caller's TZ. */
void environment_complete(struct environment *env, const char *home);

/* Sets the variables in a file of NAME=VALUE lines. Gives up on a mistake, naming its line. */
void environment_load(struct environment *env, const char *path);
