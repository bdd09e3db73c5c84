/* The containers that share a sandbox, which lasts until the last of them has ended.
 *
 * One of them, the owner, has the staging area in its state directory, and the launcher and the sentry in its
 * cgroup. That is the first container until an engine deletes it, and then another takes over. Each container
 * has a hard link to the control socket, so no request depends on who the owner is. */
#pragma once

#include "cmd/oci/record.h"

/* Makes a container that has just been claimed one of the sandbox that `member` is in. */
void pod_join(struct record *r, const struct record *member);

/* The id of the owner. It stays true only for as long as the pod is locked. */
const char *pod_owner(const struct record *r);

/* A process has one lock at most, and may ask for it again. */
void pod_lock(const struct record *r);
void pod_unlock(void);

/* For a container whose proxy process has ended, with the pod locked. If it is the owner, it hands the
 * sandbox to a container that lives or, if there is none, ends the sentry. */
void pod_leave(const struct record *r);
