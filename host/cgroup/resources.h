/* The one translation of limits into the files of a cgroup. Limits have the form of linux.resources. */
#pragma once

#include "host/json.h"

struct setting {
	const char *file; /* NULL ends a list */
	const char *value;
	bool optional;		/* a host may lack the file, and the limit still hold */
	bool depends_on_others; /* Linux may refuse it until a later setting has been written */
};

/* For cgroup version 2, or else 1. As under runc, a number that is 0 asks for nothing. Returns NULL for
 * limits that are malformed or not supported. */
struct setting *resources_settings(const json_t *resources, bool unified);
