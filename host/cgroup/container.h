/* A container's cgroup, at the path that its engine has chosen. It is a JSON object, which is kept in the
 * record: its version, its directory in each hierarchy, and its systemd scope if it has one. */
#pragma once

#include "host/json.h"

/* Makes nothing. With `systemd`, linux.cgroupsPath is SLICE:PREFIX:NAME. */
json_t *container_cgroup_plan(const json_t *config, const char *id, bool systemd);

/* Makes it, and moves the calling process, which has one thread, into it. A caller that may not make cgroups
 * goes without, and fails only if it has limits to set. */
void container_cgroup_enter(json_t *cgroup);

void container_cgroup_adopt(json_t *cgroup, pid_t pid);
void container_cgroup_limit(json_t *cgroup, const json_t *resources);

/* Each is 0 where the host does not say, or there is no limit. */
struct cgroup_figures {
	int64_t cpu_ns, memory_bytes, memory_peak_bytes, memory_limit_bytes, oom_kills;
};

struct cgroup_figures container_cgroup_figures(json_t *cgroup);

/* A copy whose paths are relative to the host's root, for a process that has another. */
json_t *container_cgroup_from_root(const json_t *cgroup);

/* Waits a while for its processes to be gone. */
void container_cgroup_remove(json_t *cgroup);
