/* The root and the mounts of config.json. */
#pragma once

#include "common/protocol/message.h"
#include "host/json.h"

/* What a view entry with a host_name comes from. */
struct source {
	const char *path, *name, *destination;
	bool recursive, writable, follows_host; /* the last: it receives the host's later mounts */
};

struct sources {
	struct source *list; /* the first is the root */
	size_t count;
};

/* Fills in the container's entries. Relative sources are taken from `bundle`. */
struct sources mounts_read(const json_t *config, const char *bundle, struct container_config *container);

json_t *mounts_option_names(void);
