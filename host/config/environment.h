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

/* Sets a variable unless it is set already, or `value` is NULL. */
void environment_set_default(struct environment *env, const char *name, const char *value);

const char *environment_get(const struct environment *env, const char *name);

/* Adds whichever of PATH, HOME, TERM and LANG are not set, and the caller's TZ. */
void environment_complete(struct environment *env, const char *home);

/* Sets the variables in a file of NAME=VALUE lines. An error names its line. */
int environment_load(struct environment *env, const char *path);
