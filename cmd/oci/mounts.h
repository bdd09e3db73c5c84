/* The root and the mounts of config.json. */
#pragma once

#include "common/protocol/message.h"
#include "host/json.h"

/* What a view entry with a host_name comes from. */
struct source {
	const char *path, *name, *destination;
	bool recursive, writable, follows_host; /* the last: it receives the host's later mounts */

	/* Of an id-mapped mount. Without mappings of its own it takes those of the container's user
	 * namespace. */
	bool maps_ids, maps_recursively;
	const json_t *mappings; /* an object with "uidMappings" and "gidMappings", or NULL */
	int userns;		/* from staging_open_id_maps */
};

struct sources {
	struct source *list; /* the first is the root */
	size_t count;
};

/* Fills in the container's entries. Relative sources are taken from `bundle`. */
struct sources mounts_read(const json_t *config, const char *bundle, struct container_config *container);

/* Adds a read-only mount of a file of the runtime's own. */
void mounts_add_file(struct sources *sources, struct container_config *container, const char *source,
		     const char *destination);

json_t *mounts_option_names(void);
