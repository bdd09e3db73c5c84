/* The systemd cgroup driver: a container lives in a transient scope, which systemd delegates to it. */
#pragma once

#include "cmd/oci/json.h"

/* For "SLICE:PREFIX:NAME": an object with the "slice", the "unit" and the cgroup's "path". */
json_t *systemd_scope_of(const char *cgroups_path);

/* Has systemd make the scope around the calling process. Where systemd is not running, it does nothing. */
void systemd_scope_enter(const json_t *scope);
