/* The resource limits (RLIMIT_*) of a guest process. Each is enforced where its resource is used. */
#pragma once

#include <sys/resource.h>

#include "common/types.h"

/* Linux's defaults, for a process that the launcher starts. */
void rlimits_init(struct rlimit limits[RLIM_NLIMITS], uint64_t task_limit);
