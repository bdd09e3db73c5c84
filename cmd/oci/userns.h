/* A container's user namespace. It is a real one on the host, and the jail lies within it, so the host
 * translates the owners of files, and the sentry has no power over an id that is not mapped. */
#pragma once

#include "cmd/oci/bundle.h"
#include "cmd/oci/record.h"

/* Makes a namespace with the "uidMappings" and "gidMappings" of an object, and returns a descriptor of it. */
int userns_make(const json_t *mappings);

/* Such an object, by which this process's user and group are root. */
json_t *userns_own_mappings(void);

/* Returns a descriptor of the namespace that the bundle asks for, or -1 if that is this process's own. An
 * ordinary user who asks for none gets one in which they are root. `r` has a sentry if it joins a sandbox. */
int userns_open(const struct bundle *b, const struct record *r);

/* Enters it, closes it and sets it to -1; with -1 it does nothing. The caller keeps its ids on the host. */
void userns_enter(int *userns);

/* The same for a launcher, which becomes the namespace's root if its own ids are not mapped there. */
void userns_enter_as_member(int *userns);

/* Forks a child that may mount, and enter the container's namespaces, from which there may be no way back. An
 * ordinary user's child has that power from the container's user namespace. Returns true in the child. The
 * parent returns once the child has exited, and fails if that has. */
bool userns_fork(const struct record *r);

/* Opens a new network namespace that `userns` owns, without entering either. slirp4netns counts on that
 * owner. */
int userns_make_network(int userns);
