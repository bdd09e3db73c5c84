/* What a sandbox may use, as the user has set it. */
#pragma once

#include "common/protocol/limits.h"

/* --help and docs/limits.md state these. */
#define DEFAULT_MEMORY_BYTES (4ULL << 30)
#define DEFAULT_DISK_BYTES (8ULL << 30)
enum { DEFAULT_PIDS = 2048 };

/* Each takes an option's value, and gives up on a bad one. */
void limits_set_memory(struct limits *limits, const char *value);
void limits_set_disk(struct limits *limits, const char *value);
void limits_set_max_output(struct limits *limits, const char *value);
void limits_set_pids(struct limits *limits, const char *value);
void limits_set_cpus(struct limits *limits, const char *value);
void limits_set_cpu_time(struct limits *limits, const char *value);

/* Fills in the defaults. An engine's containers have quotas of their own, and do not show the caller's. */
void limits_complete(struct limits *limits, bool show_callers_quota);

/* As the report spells it. */
const char *limit_name(enum limit limit);

/* Says that a limit has been hit, and how to raise it. */
void limits_say_hit(const struct limits *limits, enum limit limit, bool by_cgroup);
