/* A container's cgroup, at the path that its engine has chosen, for sentry-oci. */
#pragma once

#include "host/cgroup/cgroup.h"
#include "host/json.h"

/* Makes nothing. With `systemd`, linux.cgroupsPath is SLICE:PREFIX:NAME. */
struct cgroup *container_cgroup_plan(const json_t *config, const char *id, bool systemd);

/* Makes it, and moves the calling process, which has one thread, into it. A caller that may not make cgroups
 * goes without, and fails only if it has limits to set. */
int container_cgroup_enter(const struct cgroup *cgroup);

/* Moves another process into as much of it as was made. */
int container_cgroup_adopt(const struct cgroup *cgroup, pid_t pid);

/* The same for all the processes of another cgroup. */
int container_cgroup_move_all(const struct cgroup *from, const struct cgroup *to);

/* As cgroup_remove, with the empty cgroups that a hook or the operator has made below it. */
int container_cgroup_remove(const struct cgroup *cgroup);

/* A copy whose paths are relative to the host's root, so that a process with another can read its figures. */
struct cgroup *container_cgroup_from_root(const struct cgroup *cgroup);

/* To and from the "cgroup" object of a container's record. */
json_t *container_cgroup_to_json(const struct cgroup *cgroup);
struct cgroup *container_cgroup_from_json(const json_t *object);
