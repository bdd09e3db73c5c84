/* The staging area: the one directory that an engine's sentry is granted. Landlock cannot be widened later,
 * so each container's trees are mounted below it, in the jail's mount namespace alone. On the host it holds
 * only the empty mount points. */
#pragma once

#include "cmd/oci/mounts.h"
#include "cmd/oci/record.h"

/* Gives each id-mapped source a descriptor of its user namespace. `userns` is the container's, or -1. */
void staging_open_id_maps(struct sources *sources, int userns);
void staging_close_id_maps(const struct sources *sources);

/* A copy of the source's tree that is mounted nowhere. */
int staging_copy_tree(const struct source *source);

/* Each of the next two needs the pod's lock. */

/* Runs the createContainer hooks, and then mounts each source at STAGING/ID/NAME. */
void staging_mount(const struct record *r, const struct sources *sources);

/* Removing the mount points takes the mounts with them. */
void staging_clear(const struct record *r);
