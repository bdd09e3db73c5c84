/* What a sandbox may use, as the user has set it. */
#pragma once

#include "common/protocol/limits.h"

/* --help and docs/limits.md state these. */
#define DEFAULT_MEMORY_BYTES (4ULL << 30)
#define DEFAULT_DISK_BYTES (8ULL << 30)
enum { DEFAULT_PIDS = 2048 };

/* Takes the value of the option called `name`: memory, disk, max-output, pids, cpus or cpu-time. */
int limits_set(struct limits *limits, const char *name, const char *value);

/* Fills in the defaults. An engine's containers have quotas of their own, and do not show the caller's. */
void limits_complete(struct limits *limits, bool show_callers_quota);

/* As the report spells it. */
const char *limit_name(enum limit limit);

/* Says that a limit has been hit, and how to raise it. */
void limits_say_hit(const struct limits *limits, enum limit limit, bool by_cgroup, bool in_memory);
