/* The systemd cgroup driver: a container lives in a transient scope, which systemd delegates to it. */
#pragma once

#include "host/cgroup/resources.h"

/* For "SLICE:PREFIX:NAME": an object with the "slice", the "unit", the cgroup's "path", and whether the scope
 * is made by the systemd of a "user". */
json_t *systemd_scope_of(const char *cgroups_path);

/* Removes one of the directories of a scope that is empty, or waits a moment for systemd to do so. */
void systemd_scope_remove(const char *directory, bool unified);

/* Where `scope` is NULL or systemd is not running, these do nothing. */

/* Has systemd make the scope around the calling process. */
int systemd_scope_enter(const json_t *scope);

/* Gives the scope those of the settings that count only against its neighbours; and the memory limit, which
 * `podman stats` reads there. */
int systemd_scope_limit(const json_t *scope, const struct setting *settings);
