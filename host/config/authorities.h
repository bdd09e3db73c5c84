/* How the programs in a guest come to trust the sandbox's certificate authority, and those of --ca-bundle. */
#pragma once

#include "common/protocol/sandbox.h"

struct options;

bool authorities_needed(const struct options *o);

/* The path of the host's own list, which may not exist. */
const char *authorities_of_host(void);

/* Adds the places of the files that the variables name. */
void authorities_add_files(struct layout *layout);

/* Sets the variables, and lists the files to cover. The guest's PATH must be complete. */
void authorities_show(struct options *o, struct sandbox *sandbox);
